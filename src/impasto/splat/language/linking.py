"""Finds which masks, in different views, are of one thing: those that cover the same Gaussians.

An encoder gives two oranges the same feature, and one vase a new feature from every side. So each
mask also gets a signature, a random vector that linked masks come to share.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, combinations, pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from impasto.core.arrays.splats import CENTRE
from impasto.splat.language.coverage import covered
from impasto.splat.language.segmenting import NONE
from impasto.splat.language.targets import ViewMasks
from impasto.splat.scene import SplatScene

SIGNATURE = 96  # its length
LEAST_OVERLAP = 0.5  # of two masks, where both views see
LEAST_SHARED = 0.1  # of a mask that both views must see, before its overlap counts in full
LEAST_WITHIN = 0.7  # of a piece that lies in its whole
ROUNDS = 12  # of taking the mean of linked masks' signatures
_MOST_GAUSSIANS = 60_000  # that overlaps are measured on


class MaskObservation(NamedTuple):
    """The Gaussians that add to one view."""

    rows: Tensor
    weights: Tensor  # the pixels that each accounts for
    numbers: Tensor  # int64 [levels, V]: the mask under its centre


def sighting(scene: SplatScene, target: ViewMasks) -> MaskObservation:
    camera = target.camera
    frame = scene.frame(camera)
    rows, splats = frame.rows, frame.splats
    everywhere = splats.new_ones(3, camera.height, camera.width)
    weights = covered(frame, everywhere)[:, 0].cpu()
    x, y = splats[:, CENTRE].cpu().unbind(1)
    seen = (weights > 0.01) & (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height)
    numbers = target.numbers[:, y[seen].long(), x[seen].long()].long()
    return MaskObservation(rows.cpu()[seen], weights[seen], numbers)


def links(
    observations: Sequence[MaskObservation], counts: Sequence[int], level: int, rows: int
) -> Tensor:
    """[M, M] over the masks of all the views in turn: how well each pair agrees, from 0 to 1."""
    result = torch.zeros(sum(counts), sum(counts))
    for pair in _pairs(observations, counts, level, rows):
        larger = pair.sizes[0][:, None].maximum(pair.sizes[1])
        enough = (pair.shared / (LEAST_SHARED * larger).clamp(min=1e-9)).clamp(max=1)
        sync = ((pair.overlaps - LEAST_OVERLAP) / (1 - LEAST_OVERLAP)).clamp(min=0)
        result[pair.masks] = sync * enough
    return result + result.T


def wholes_of(
    observations: Sequence[MaskObservation],
    counts: Sequence[int],
    level: int,
    support: Tensor,
    rows: int,
) -> Tensor:
    """[M]: each mask itself; or, if most views that see it have it within a larger mask, the best
    supported of those. From close up, SAM finds only the pieces of a thing."""
    within, witnesses = torch.zeros(len(support), len(support)), torch.zeros(len(support))
    for one_way in _pairs(observations, counts, level, rows):
        for pair in (one_way, one_way.swapped()):
            seen = pair.table[1:].sum(dim=1)
            sees = seen > LEAST_SHARED * pair.sizes[0]
            inside = pair.shared > LEAST_WITHIN * seen[:, None]
            within[pair.masks] = (sees[:, None] & inside & (pair.overlaps < LEAST_OVERLAP)).float()
            witnesses[pair.masks[0]] += sees
    is_piece = within.sum(dim=1) > (witnesses / 2).clamp(min=1)
    wholes = torch.arange(len(support))
    if is_piece.any():
        wholes[is_piece] = (within[is_piece] * (1 + support)).argmax(dim=1)
    return wholes[wholes]


class _Pair(NamedTuple):
    """Two views."""

    masks: tuple[slice, slice]  # among those of all the views
    sizes: tuple[Tensor, Tensor]  # of each mask, in its own view
    table: Tensor  # of what both see, by its mask in each; the first row and column are for none

    @property
    def shared(self) -> Tensor:
        return self.table[1:, 1:]

    @property
    def overlaps(self) -> Tensor:
        either = self.table[1:].sum(1, True) + self.table[:, 1:].sum(0) - self.shared
        return self.shared / either.clamp(min=1e-9)

    def swapped(self) -> "_Pair":
        return _Pair(self.masks[::-1], self.sizes[::-1], self.table.T)


def _pairs(
    observations: Sequence[MaskObservation], counts: Sequence[int], level: int, rows: int
) -> Iterator[_Pair]:
    stride = 1 + rows // _MOST_GAUSSIANS
    masks = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]
    weights = torch.zeros(len(observations), rows)[:, ::stride].clone()
    numbers = torch.zeros(weights.shape, dtype=torch.int64)
    for view, seen in enumerate(observations):
        taken = seen.rows % stride == 0
        # A few large Gaussians would otherwise speak for a whole mask.
        weights[view, seen.rows[taken] // stride] = seen.weights[taken].sqrt()
        numbers[view, seen.rows[taken] // stride] = seen.numbers[level, taken] - NONE
    sizes = [n.bincount(w, c + 1)[1:] for n, w, c in zip(numbers, weights, counts, strict=True)]
    for a, b in combinations(range(len(observations)), 2):
        shape = counts[a] + 1, counts[b] + 1
        pairs, both = numbers[a] * shape[1] + numbers[b], weights[a].minimum(weights[b])
        table = pairs.bincount(both, shape[0] * shape[1]).view(shape)
        yield _Pair((masks[a], masks[b]), (sizes[a], sizes[b]), table)


def signatures(linked: Tensor, generator: torch.Generator) -> Tensor:
    """Unit vectors [M, SIGNATURE], nearly equal for linked masks and nearly square to the rest."""
    vectors = torch.randn(len(linked), SIGNATURE, generator=generator)
    for _ in range(ROUNDS):
        vectors = normalize(vectors + linked @ vectors, dim=1)
    return vectors
