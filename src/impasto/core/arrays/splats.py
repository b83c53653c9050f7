"""What the stages of the splat pipeline hand to each other.

    Gaussians ──project──▶ splats ──bin_tiles──▶ tiles ──blend──▶ planes

V counts visible Gaussians. Splats are one [V, 10] tensor with the columns named below, so that they
can be sliced, joined or sent whole. At an offset (dx, dy) from a splat's centre,

    α = min(0.99, opacity · exp(−(u² + v²)/2)),   u = ux·dx + uy·dy,   v = vy·dy.

So the conic is WᵀW for W = [[ux, uy], [0, vy]]. The splats' gradient is [V, 12]: the same columns,
then the sums over pixels of |∂L/∂x| and |∂L/∂y|.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from impasto.core.camera import Camera

CENTRE = slice(0, 2)  # x, y in pixels
WHITENING = slice(2, 5)  # ux, uy, vy
OPACITY = 5
COLOUR = slice(6, 9)
DEPTH = 9
SPLAT_WIDTH = 10
ABSGRAD = slice(10, 12)
GRADIENT_WIDTH = 12
PLANE_WIDTH = 4  # a normal and a distance, which are blended in place of colour and depth

# Symmetric matrices are packed as the rows of their lower triangles.
CURVATURE_WIDTH = 45  # 9×9, over a splat's columns before its depth
SPLITTING_WIDTH = 6  # 3×3

POOLED_WIDTH, UNPOOLED = 4, 3  # see `Parameter`

BLUR = 0.3  # px², added to each projected covariance
ROUGH_ALPHA, ROUGH_LIGHT = 1 / 64, 0.01  # see `SplatKernels.bin_tiles`

BAND_STEP = 16  # a band of pixel rows starts at a multiple of this
ROUGH_BAND_STEP = 32  # and at a multiple of this, its rough tiles are those of the whole image


@dataclass(frozen=True)
class RasterSettings:
    """All that `project` needs beside the Gaussians."""

    camera: Camera
    near: float
    sh_degree: int
    antialiased: bool = False
    blur: float = BLUR

    def values(self) -> list[float]:
        """The fields of `struct RasterSettings` in core/math/projection.h."""
        c = self.camera
        pose: list[float] = c.camera_from_world.ravel().tolist()
        settings = self.near, int(self.antialiased), self.blur
        return [*pose, c.fx, c.fy, c.cx, c.cy, c.width, c.height, *settings]


class Projected(NamedTuple):
    rows: Tensor  # int64 [V], increasing: which Gaussians are visible
    splats: Tensor  # [V, 10]


class Tiles(Protocol):
    """A backend's own index of splats, for the pixel rows from `top` up to `bottom`."""

    @property
    def width(self) -> int: ...

    @property
    def top(self) -> int: ...

    @property
    def bottom(self) -> int: ...


class Layers(NamedTuple):
    """A blended band of an image, or its gradient, in which None stands for zeros."""

    colour: Tensor  # [3, H, W]
    alpha: Tensor | None = None  # [H, W]
    depth: Tensor | None = None  # [H, W], Σ weight · depth: not divided by alpha


class LossAndGradient(NamedTuple):
    figures: Tensor  # float64 [2]: the loss and the mean squared error, left on the device
    gradient: Tensor


class Parameter(NamedTuple):
    """An array with a row for each Gaussian, and Adam's moments of the same shape.

    A row of over four floats may have pooled moments instead, of shape [N, 4]: those of its first
    three floats, and then one second moment for all the others, which have no momentum.
    """

    values: Tensor
    first: Tensor
    second: Tensor

    @property
    def is_pooled(self) -> bool:
        return (
            self.first.shape[1:] == (POOLED_WIDTH,) and self.values.shape[1:].numel() > POOLED_WIDTH
        )

    def flattened(self) -> list[Tensor]:
        """Views of the three arrays with two dimensions each."""
        return [a if a.dim() == 2 else a.view(a.shape[0], a.shape[1:].numel()) for a in self]


def mean_depth(weighted_depth: Tensor, alpha: Tensor) -> Tensor:
    """Zero where nothing was drawn."""
    return weighted_depth / alpha.clamp(min=1e-10)


def check_array(name: str, array: Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> None:
    if array.shape != shape or array.dtype != dtype:
        wanted, given = (str(kind).removeprefix("torch.") for kind in (dtype, array.dtype))
        raise ValueError(
            f"{name} must be {wanted} of shape {list(shape)}, not {given} of shape "
            f"{list(array.shape)}"
        )


def check_band(top: int, bottom: int) -> None:
    if top % BAND_STEP or not 0 <= top < bottom:
        raise ValueError(
            f"pixel rows {top} to {bottom}: a band starts at a multiple of {BAND_STEP}, and is "
            "not empty"
        )
