"""Two losses that photos cannot supply: be solid or be gone, and move as your neighbours do."""

import torch
from torch import Tensor

from impasto.core.gaussians import MovingGaussians
from impasto.ops.interfaces import Kernels
from impasto.splat.dynamic.neighbours import near_neighbours

ENTROPY = 0.001  # these two weigh means over the Gaussians that a view shows
CONSISTENCY = 0.005
NEIGHBOURS = 8
TIME_WEIGHT = 0.5  # in the distance between neighbours


def entropy_gradient(opacity_logits: Tensor, count: int | None = None) -> Tensor:
    """Of the mean of −o·ln o, by the logits. The mean is of `count`, if these are only some."""
    opacities = opacity_logits.sigmoid().clamp_(1e-3, 1 - 1e-3)
    slopes = (opacities.log() + 1) * opacities * (opacities - 1)
    return slopes.mul_(ENTROPY / max(1, count or len(slopes)))


def consistency_gradient(
    velocities: Tensor, local_velocities: Tensor, count: int | None = None
) -> Tensor:
    """Of the mean of |velocity − its neighbours' mean|₁, with the neighbours held."""
    return (
        (velocities - local_velocities).sign_().mul_(CONSISTENCY / max(1, count or len(velocities)))
    )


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
