"""Two losses that photos cannot supply: be solid or be gone, and move as your neighbours do."""

import torch
from torch import Tensor

from impasto.core.gaussians import MovingGaussians
from impasto.ops.interfaces import Kernels
from impasto.splat.dynamic.neighbours import near_neighbours

NEIGHBOURS, ROUNDS = 8, 6
TIME_WEIGHT = 0.5  # in the distance between neighbours


def entropy_gradient(opacity_logits: Tensor, weight: float) -> Tensor:
    """Of weight · Σ −o·ln o, by the logits."""
    opacities = opacity_logits.sigmoid().clamp_(1e-3, 1 - 1e-3)
    return ((opacities.log() + 1) * opacities * (opacities - 1)).mul_(weight)


def consistency_gradient(velocities: Tensor, local_velocities: Tensor, weight: float) -> Tensor:
    """Of weight · Σ |velocity − its neighbours' mean|₁, with the neighbours held."""
    return (velocities - local_velocities).sign_().mul_(weight)


def local_velocities(kernels: Kernels, gaussians: MovingGaussians, still: Tensor) -> Tensor:
    """[N, 3]: each one's velocity, diffused among its neighbours in space and time.

    Neighbours count by their opacity and by how alike their colour is, and the `still` ones not at
    all, so that a thing is not held back by the ground that it rolls on.
    """
    at_peak = gaussians._replace(
        means=torch.zeros_like(gaussians.means),
        opacity_logits=torch.zeros_like(gaussians.opacity_logits),
    )
    velocities = kernels.slice(at_peak, 0.0).velocities.nan_to_num(0, 0, 0)
    rows = (~still).nonzero()[:, 0]
    if (count := min(NEIGHBOURS, len(rows) - 1)) < 1:
        return velocities
    points, colours = gaussians.means[rows].nan_to_num_(0, 0, 0), gaussians.sh[rows, 0]
    points[:, 3] *= TIME_WEIGHT
    near = near_neighbours(points, count)
    unlike = (colours[near] - colours[:, None]).square().sum(dim=2).clamp_(max=10)
    weights = (
        gaussians.opacity_logits[rows].sigmoid()[near] * (-unlike).exp()
    ).nan_to_num_() + 1e-9
    shares, local = (weights / weights.sum(dim=1, keepdim=True))[..., None], velocities[rows]
    for _ in range(ROUNDS):
        local = (local[near] * shares).sum(dim=1)
    return velocities.index_copy_(0, rows, local)
