"""Codebooks, by weighted k-means."""

import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from impasto.splat.formats.quantising import Floats

_MOST_ROUNDS = 6
_SAMPLES_AN_ENTRY = 64
_ROWS_AT_ONCE = 4096
_LEVELS = 256


def scalar_codebook(values: Floats, step: float) -> tuple[Floats, NDArray[np.uint8]]:
    """Up to 256 rising levels, and each value's level.

    Even steps compress best. Where those would be too many, they widen where values are rare: a
    density of levels that is the cube root of the values' own gives the least squared error.
    """
    levels, counts = np.unique(np.rint(values.astype(np.float64) / step), return_counts=True)
    if len(levels) > _LEVELS:
        share = np.cumsum(np.cbrt(counts))
        levels = levels[np.unique(np.searchsorted(share, np.linspace(0, share[-1], _LEVELS)))]
    levels = step * levels if len(levels) else np.zeros(1)
    return levels, np.searchsorted((levels[1:] + levels[:-1]) / 2, values).astype(np.uint8)


def cluster(points: Tensor, weights: Tensor, size: int) -> Tensor:
    """A label below `size` for each of points [N, D], with positive weights [N].

    It splits them into groups and then splits each group, which costs a small part of k-means over
    the whole palette, and gives neighbours near labels.
    """
    if len(points) <= size:
        return torch.arange(len(points))
    random = torch.Generator().manual_seed(0)
    coarse = _k_means(points, weights, 1 + math.isqrt(size) // 3, random)
    groups = [
        rows for rows in coarse.argsort(stable=True).split(coarse.bincount().tolist()) if len(rows)
    ]
    errors = torch.stack([_errors(points[rows], weights[rows]).sum() for rows in groups]).double()
    shares = errors**0.8 / (errors**0.8).sum().clamp(min=1e-300)
    labels, first = torch.zeros_like(coarse), 0
    for rows, share in zip(groups, shares.tolist(), strict=True):
        count = min(len(rows), 1 + int(share * (size - len(groups))))
        labels[rows] = first + _k_means(points[rows], weights[rows], count, random)
        first += count
    return labels.unique(return_inverse=True)[1]  # type: ignore[no-any-return]


def centres_of(points: Tensor, weights: Tensor, labels: Tensor, count: int) -> Tensor:
    sums = points.new_zeros(count, points.shape[1]).index_add_(0, labels, points * weights[:, None])
    return sums / weights.new_zeros(count).index_add_(0, labels, weights)[:, None].clamp(min=1e-30)


def _errors(points: Tensor, weights: Tensor) -> Tensor:
    return weights * (points - weights @ points / weights.sum()).square().sum(dim=1)


def _k_means(points: Tensor, weights: Tensor, count: int, random: torch.Generator) -> Tensor:
    every = 1 + len(points) // (_SAMPLES_AN_ENTRY * max(count, 256))
    sample, masses = points[::every], weights[::every]
    # The points that one centre would serve worst are the likeliest to start with their own.
    clocks = torch.empty(len(sample)).exponential_(generator=random)
    centres = sample[(_errors(sample, masses) / clocks).topk(min(count, len(sample))).indices]
    for _ in range(min(_MOST_ROUNDS, len(sample) // len(centres))):  # tiny clusters settle at once
        centres = centres_of(sample, masses, _nearest(sample, centres), len(centres))
    return _nearest(points, centres)


def _nearest(points: Tensor, centres: Tensor) -> Tensor:
    bias = -centres.square().sum(dim=1) / 2
    scores = (torch.addmm(bias, part, centres.T).numpy() for part in points.split(_ROWS_AT_ONCE))
    return torch.from_numpy(np.concatenate([part.argmax(axis=1) for part in scores]))
