"""Finds which masks, in different views, are of one thing: those that cover the same Gaussians.

An encoder gives two oranges the same feature, and one vase a new feature from every side. So each
mask also gets a signature, a random vector that linked masks come to share.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from impasto.core.protocols import RenderOptions
from impasto.core.splats import CENTRE
from impasto.splat.language.coverage import covered
from impasto.splat.language.segmenting import NONE
from impasto.splat.language.targets import Target
from impasto.splat.scene import SplatScene

SIGNATURE = 96  # its length
LEAST_OVERLAP = 0.5  # of two masks, where both views see
LEAST_SHARED = 0.1  # of a mask that both views must see, before its overlap counts in full
ROUNDS = 12  # of taking the mean of linked masks' signatures
_MOST_GAUSSIANS = 60_000  # that overlaps are measured on


class Sighting(NamedTuple):
    """The Gaussians that add to one view."""

    rows: Tensor
    weights: Tensor  # the pixels that each accounts for
    numbers: Tensor  # int64 [levels, V]: the mask under its centre


def sighting(scene: SplatScene, target: Target) -> Sighting:
    camera = target.camera
    rows, splats = scene.drawing.project(scene.model, camera, RenderOptions())
    everywhere = splats.new_ones(3, camera.height, camera.width)
    weights = covered(scene.kernels, splats, camera, everywhere)[:, 0].cpu()
    x, y = splats[:, CENTRE].cpu().unbind(1)
    seen = (weights > 0.01) & (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height)
    numbers = target.numbers[:, y[seen].long(), x[seen].long()].long()
    return Sighting(rows.cpu()[seen], weights[seen], numbers)


def links(sightings: Sequence[Sighting], counts: Sequence[int], level: int, rows: int) -> Tensor:
    """[M, M] over the masks of all the views in turn: how well each pair agrees, from 0 to 1."""
    stride, starts = 1 + rows // _MOST_GAUSSIANS, [0, *torch.tensor(counts).cumsum(0).tolist()]
    weights = torch.zeros(len(sightings), rows)[:, ::stride].clone()
    numbers = torch.zeros(weights.shape, dtype=torch.int64)
    for view, seen in enumerate(sightings):
        taken = seen.rows % stride == 0
        # A few large Gaussians would otherwise speak for a whole mask.
        weights[view, seen.rows[taken] // stride] = seen.weights[taken].sqrt()
        numbers[view, seen.rows[taken] // stride] = seen.numbers[level, taken] - NONE
    sizes = [n.bincount(w, c + 1)[1:] for n, w, c in zip(numbers, weights, counts, strict=True)]
    result = torch.zeros(starts[-1], starts[-1])
    for a, b in combinations(range(len(sightings)), 2):
        shape = counts[a] + 1, counts[b] + 1
        pairs, both = numbers[a] * shape[1] + numbers[b], weights[a].minimum(weights[b])
        table = pairs.bincount(both, shape[0] * shape[1]).view(shape)
        shared = table[1:, 1:]
        overlap = shared / (table[1:].sum(1, True) + table[:, 1:].sum(0) - shared).clamp(min=1e-9)
        enough = shared / (LEAST_SHARED * sizes[a][:, None].maximum(sizes[b])).clamp(min=1e-9)
        agreement = ((overlap - LEAST_OVERLAP) / (1 - LEAST_OVERLAP)).clamp(min=0)
        agreement *= enough.clamp(max=1)
        result[starts[a] : starts[a + 1], starts[b] : starts[b + 1]] = agreement
    return result + result.T


def signatures(linked: Tensor, generator: torch.Generator) -> Tensor:
    """Unit vectors [M, SIGNATURE], nearly equal for linked masks and nearly square to the rest."""
    vectors = torch.randn(len(linked), SIGNATURE, generator=generator)
    for _ in range(ROUNDS):
        vectors = normalize(vectors + linked @ vectors, dim=1)
    return vectors
