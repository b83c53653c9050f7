"""Gradients of the visible rows, and their mean over a batch of views."""

from collections.abc import Sequence
from typing import Generic, NamedTuple

import torch
from torch import Tensor

from impasto.core.gaussians import Learned
from impasto.core.system.readback import AsyncCopy


class SparseGradients(NamedTuple, Generic[Learned]):
    rows: Tensor  # [V], increasing
    gradients: Learned  # V rows each


class RowUnion:
    """The rows that any view of a batch shows.

    Their number leaves for the host as soon as the last view is projected. So the host learns it
    while the device is still blending that view, whereas `unique` would leave the device idle.
    """

    def __init__(self, length: int, device: torch.device) -> None:
        self._shown = torch.zeros(length, dtype=torch.bool, device=device)
        self._count: AsyncCopy | None = None

    def add(self, rows: Tensor) -> None:
        self._count = AsyncCopy(self._shown.index_fill_(0, rows, True).sum()[None])

    def rows(self) -> Tensor:
        """Increasing."""
        count = 0 if self._count is None else int(self._count.read()[0])
        return self._shown.nonzero_static(size=count)[:, 0]


def mean_over_views(
    parts: Sequence[SparseGradients[Learned]], union: RowUnion | None
) -> SparseGradients[Learned]:
    """On the union of the views' rows; a view that does not see a row adds zero to it."""
    if union is None:
        (only,) = parts
        return only
    rows = union.rows()
    first = parts[0].gradients
    total = type(first)._make(a.new_zeros(len(rows), *a.shape[1:]) for a in first)
    for part in parts:
        places = torch.searchsorted(rows, part.rows)
        for sums, gradient in zip(total, part.gradients, strict=True):
            sums.index_add_(0, places, gradient, alpha=1 / len(parts))
    return SparseGradients(rows, total)
