"""Learns Voronoi sites that give each cell an equal share of the work."""

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Array
from impasto.nerf.partition import Boxes

MOST_POINTS = 8192
ITERATIONS = 300
RATE, FINAL_RATE = 0.05, 0.1  # in gaps to the nearest other site, and as a fraction of that
SOFTEST, HARDEST = 10.0, 60.0  # β, in 1 / the usual gap


def learn_sites(points: Tensor, count: int, random: np.random.Generator) -> Array:
    """Descends DeRF's loss, the sum of the squares of the cells' shares, as soft cells harden.

    A cell's share is of `points`, which are samples that rays took. Sites start in the middles of
    balanced boxes, since one that starts with no share has no gradient.
    """
    points = points.cpu()[torch.from_numpy(random.permutation(len(points))[:MOST_POINTS])]
    boxes = Boxes.balanced(points.double().numpy(), count).regions
    held = [torch.cat([points[box.contains(points)], points[:1]]) for box in boxes]
    sites = torch.stack([own.median(dim=0).values for own in held])
    sites += 1e-4 * torch.from_numpy(random.normal(size=(count, 3))).float()
    first, second = torch.zeros_like(sites), torch.zeros_like(sites)
    best, least = sites.clone(), torch.inf
    for iteration in range(ITERATIONS):
        done, gaps = iteration / ITERATIONS, _distances(sites, sites).sort().values[:, 1:2]
        hardness = SOFTEST * (HARDEST / SOFTEST) ** done / max(float(gaps.median()), 1e-6)
        gradient = balance_gradient(points, sites, hardness)
        first.lerp_(gradient, 0.3)
        second.lerp_(gradient.square(), 0.1)
        sites -= RATE * FINAL_RATE**done * gaps * first / (second.sqrt() + 1e-12)
        shares = _distances(points, sites).argmin(dim=1).bincount(minlength=count)
        if (imbalance := float(shares.max() / (shares.min() + 1))) < least:
            best, least = sites.clone(), imbalance
    return best.double().numpy()


def _distances(some: Tensor, others: Tensor) -> Tensor:
    """Not through products, which cancel for points that are close."""
    return torch.cdist(some, others, compute_mode="donot_use_mm_for_euclid_dist")


def balance_gradient(points: Tensor, sites: Tensor, hardness: float) -> Tensor:
    """Of ½ Σₙ (mean over points of wₙ)², where w = softmax(−hardness · distance to each site)."""
    distances = _distances(sites, points).clamp_(min=1e-6)
    weights = (-hardness * distances).softmax(dim=0)
    shares = weights.mean(dim=1, keepdim=True)
    coefficients = weights * (shares - shares.T @ weights) * (hardness / len(points)) / distances
    return coefficients @ points - coefficients.sum(dim=1, keepdim=True) * sites
