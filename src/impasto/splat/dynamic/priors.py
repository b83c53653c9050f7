"""Two losses that photos cannot supply: be solid or be gone, and move as your neighbours do."""

import torch
from torch import Tensor

from impasto.core.gaussians import MovingGaussians
from impasto.ops.interfaces import Kernels
from impasto.splat.dynamic.neighbours import near_neighbours

NEIGHBOURS = 8
TIME_WEIGHT = 0.5  # in the distance between neighbours


def entropy_gradient(opacity_logits: Tensor, weight: float) -> Tensor:
    """Of weight · Σ −o·ln o, by the logits."""
    opacities = opacity_logits.sigmoid().clamp_(1e-3, 1 - 1e-3)
    return ((opacities.log() + 1) * opacities * (opacities - 1)).mul_(weight)


def consistency_gradient(velocities: Tensor, local_velocities: Tensor, weight: float) -> Tensor:
    """Of weight · Σ |velocity − its neighbours' mean|₁, with the neighbours held."""
    return (velocities - local_velocities).sign_().mul_(weight)


def local_velocities(kernels: Kernels, moving: MovingGaussians) -> Tensor:
    """[N, 3]: the mean velocity of each one's near neighbours in space and time."""
    at_peak = moving._replace(
        means=torch.zeros_like(moving.means), opacity_logits=torch.zeros_like(moving.opacity_logits)
    )
    velocities = kernels.slice(at_peak, 0.0).velocities.nan_to_num(0, 0, 0)
    count = min(NEIGHBOURS, len(velocities) - 1)
    if count < 1:
        return velocities
    points = moving.means.nan_to_num(0, 0, 0)
    points[:, 3] *= TIME_WEIGHT
    return velocities[near_neighbours(points, count)].mean(dim=1)
