"""From Gaussians in space and time to those of one moment, in plain differentiable torch."""

import math

import torch
from torch import Tensor

from impasto.core.gaussians import FactoredGaussians, MovingGaussians, Sliced

_PLANES = (0, 0, 1, 0, 1, 2), (1, 2, 2, 3, 3, 3)  # the two axes of each of a rotor's six planes


def dual(rotors: Tensor) -> Tensor:
    a, xy, xz, yz, xt, yt, zt, p = rotors.unbind(1)
    return torch.stack([p, -zt, yt, -xt, -yz, xz, -xy, a], dim=1)


def normalised(rotors: Tensor) -> Tensor:
    """A rotation needs both |r| = 1 and r · dual(r) = 0."""
    plus, minus = rotors + dual(rotors), rotors - dual(rotors)
    both: Tensor = plus / plus.norm(dim=1, keepdim=True) + minus / minus.norm(dim=1, keepdim=True)
    return both / math.sqrt(2)


def rotor_matrices(rotors: Tensor) -> Tensor:
    """[N, 4, 4]."""
    rotors = normalised(rotors)
    a, p = rotors[:, 0, None, None], rotors[:, 7, None, None]
    b, star = _antisymmetric(rotors), _antisymmetric(dual(rotors))
    identity = torch.eye(4).to(rotors)
    return (a * a - p * p) * identity + 2 * a * b - 2 * p * star + b @ b - star @ star


def _antisymmetric(rotors: Tensor) -> Tensor:
    upper = rotors.new_zeros(len(rotors), 4, 4)
    for plane, (i, j) in enumerate(zip(*_PLANES, strict=True), start=1):
        upper[:, i, j] = rotors[:, plane]
    return upper - upper.mT


def slices_of(moving: MovingGaussians, time: float | Tensor) -> Sliced:
    """Every row, alive or not. math/slicing.h explains the factor."""
    whole = rotor_matrices(moving.rotors) * moving.log_scales.exp()[:, None]
    spatial, timely = whole[:, :3], whole[:, 3:]
    variances = timely.square().sum(dim=2)
    velocities = (spatial * timely).sum(dim=2) / variances
    wide = spatial - velocities[..., None] * timely
    mirror = timely.detach() / variances.detach().sqrt()[..., None]
    mirror[..., 3] += torch.where(mirror[..., 3] < 0, -1, 1)
    factors = wide - 2 * (wide @ mirror.mT) * mirror / mirror.square().sum(dim=2, keepdim=True)

    ages = (time - moving.means[:, 3])[:, None]
    opacities = moving.opacity_logits.sigmoid() * torch.exp(-(ages**2) / (2 * variances))[:, 0]
    means = moving.means[:, :3] + ages * velocities
    return Sliced(
        FactoredGaussians(means, factors[..., :3], opacities, moving.sh), velocities, None
    )
