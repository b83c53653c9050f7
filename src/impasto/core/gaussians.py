"""Three ways to describe 3D Gaussians, any of which `project` takes, and one for 4D ones.

N counts Gaussians and K = (degree + 1)² spherical-harmonic coefficients. Quaternions are
(w, x, y, z), of any length but zero. A gradient has the same type as what it is the gradient of.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor
from torch.nn.functional import pad

MAX_SH_DEGREE = 3
SH_CONSTANT = 0.5 / math.sqrt(math.pi)  # the degree-0 harmonic: colour = 0.5 + SH_CONSTANT · sh₀


class Gaussians(NamedTuple):
    """Parameters before activation, as they are optimised and as a PLY stores them."""

    means: Tensor  # [N, 3]
    log_scales: Tensor  # [N, 3]
    quats: Tensor  # [N, 4]
    opacity_logits: Tensor  # [N]
    sh: Tensor  # [N, K, 3]


class ActivatedGaussians(NamedTuple):
    means: Tensor  # [N, 3]
    scales: Tensor  # [N, 3] standard deviations
    quats: Tensor  # [N, 4]
    opacities: Tensor  # [N] in [0, 1]
    sh: Tensor  # [N, K, 3]


class FactoredGaussians(NamedTuple):
    """Gaussians with covariance A·Aᵀ for any matrix A, such as time slices of 4D ones."""

    means: Tensor  # [N, 3]
    factors: Tensor  # [N, 3, 3]
    opacities: Tensor  # [N] in [0, 1]
    sh: Tensor  # [N, K, 3]


class MovingGaussians(NamedTuple):
    """Gaussians in (x, y, z, t), before activation. Time is measured as a length."""

    means: Tensor  # [N, 4]
    log_scales: Tensor  # [N, 4]
    rotors: Tensor  # [N, 8] as (1, xy, xz, yz, xt, yt, zt, xyzt), normalised on use
    opacity_logits: Tensor  # [N]
    sh: Tensor  # [N, K, 3]


class Sliced(NamedTuple):
    """Moving Gaussians at one moment. A row that is not alive has no opacity, and the rest of its
    geometry means nothing."""

    gaussians: FactoredGaussians
    velocities: Tensor  # [N, 3]
    rows: Tensor | None  # those that are alive, from a backend that can list them for free


AnyGaussians = Gaussians | ActivatedGaussians | FactoredGaussians
FORMS = (Gaussians, ActivatedGaussians, FactoredGaussians)  # as math/forms.h numbers them
Form = TypeVar("Form", Gaussians, ActivatedGaussians, FactoredGaussians)
Rows = TypeVar("Rows", Gaussians, ActivatedGaussians, FactoredGaussians, MovingGaussians)
Learned = TypeVar("Learned", Gaussians, MovingGaussians)


def take_rows(gaussians: Rows, rows: Tensor) -> Rows:
    return type(gaussians)(*(array[rows] for array in gaussians))


def on_device(gaussians: Rows, device: torch.device | str) -> Rows:
    return type(gaussians)(*(array.to(device) for array in gaussians))


def with_sh_degree(gaussians: Learned, degree: int) -> Learned:
    """With a copy of its SH, cut short or padded with zeros."""
    extra = sh_count(degree) - gaussians.sh.shape[1]
    return gaussians._replace(sh=pad(gaussians.sh, (0, 0, 0, extra)).clone())


def count_kept(total: int, fraction: float) -> int:
    """⌊fraction · total⌋, where 0.29 of 100 is 29 in spite of rounding."""
    return math.floor(fraction * total * (1 + 1e-12))


def empty_gradients(gaussians: Form, count: int, sh_degree: int) -> Form:
    shapes = [*(array.shape[1:] for array in gaussians[:-1]), (sh_count(sh_degree), 3)]
    return type(gaussians)(*(gaussians.means.new_empty(count, *shape) for shape in shapes))


def finite_rows(array: Tensor) -> Tensor:
    return array.isfinite().reshape(len(array), array.shape[1:].numel()).all(dim=1)


def sh_count(degree: int) -> int:
    return (degree + 1) ** 2


def sh_degree_of(gaussians: AnyGaussians | MovingGaussians) -> int:
    return math.isqrt(gaussians.sh.shape[1]) - 1


def concatenated(parts: Sequence[Gaussians]) -> Gaussians:
    """At the highest SH degree of any."""
    degree = max(map(sh_degree_of, parts))
    alike = (p if sh_degree_of(p) == degree else with_sh_degree(p, degree) for p in parts)
    return Gaussians._make(map(torch.cat, zip(*alike, strict=True)))
