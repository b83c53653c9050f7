"""Keeps the ranks of a group at one place in the run."""

from collections.abc import Callable

import torch
from torch import Tensor

from impasto.core.distributed.group import Group
from impasto.run.checkpoints import Position


class ProgressSync:
    """The leader's clock and its wish to save count, and any rank's wish to stop.

    In a group they take effect a step late, so that no rank has to wait for them.
    """

    def __init__(self, group: Group, *, by_clock: bool) -> None:
        self._group, self._by_clock = group, by_clock
        self._coming: Callable[[], Tensor] | None = None

    def swap(self, position: Position, stopping: bool, saving: bool) -> tuple[Position, bool, bool]:
        group = self._group
        if group.size == 1:
            return position, stopping, saving
        own = [position.progress * group.is_leader, stopping, saving and group.is_leader]
        arrived, self._coming = (
            self._coming,
            group.all_reduce_async(torch.tensor(own, dtype=torch.float64), "MAX"),
        )
        progress, stops, saves = (arrived or self._coming)().tolist()
        agreed = Position(position.step, progress) if self._by_clock else position
        return agreed, bool(stops), bool(saves)
