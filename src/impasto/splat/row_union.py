"""The rows that any view of a batch shows."""

import torch
from torch import Tensor

from impasto.core.system.readback import AsyncCopy


class RowUnion:
    """Their number leaves for the host as soon as the last view is projected. So the host learns it
    while the device is still blending that view, whereas `unique` would leave the device idle."""

    def __init__(self, length: int, device: torch.device) -> None:
        self._shown = torch.zeros(length, dtype=torch.bool, device=device)
        self._count: AsyncCopy | None = None

    def add(self, rows: Tensor) -> None:
        self._count = AsyncCopy(self._shown.index_fill_(0, rows, True).sum()[None])

    def rows(self) -> Tensor:
        """Increasing."""
        count = 0 if self._count is None else int(self._count.read()[0])
        return self._shown.nonzero_static(size=count)[:, 0]
