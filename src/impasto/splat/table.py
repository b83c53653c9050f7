"""Every array that has a row for each Gaussian, kept in step as rows come and go."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Generic

import torch
from torch import Tensor

from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.gaussians import Gaussians, Learned

IDS = "ids"
_BUFFERS = "buffers."


class GaussianTable(Generic[Learned]):
    """Named arrays of equal length, with an id for each row that is never reused.

    `attributes`, such as parameters, are copied to a row's offspring. `buffers`, such as
    optimizer moments and statistics, start at zero in a new row.
    """

    def __init__(
        self,
        attributes: dict[str, Tensor],
        buffers: dict[str, Tensor],
        next_id: int,
        form: Any = Gaussians,
    ) -> None:
        self._form: type[Learned] = form
        self.attributes = attributes
        self.buffers = buffers
        self.next_id = next_id
        self.group, self._elsewhere = SINGLE_PROCESS, 0
        self.out_of_memory = False  # if so, its rows are to stay as they are

    @classmethod
    def of(cls, gaussians: Learned, group: Group = SINGLE_PROCESS) -> GaussianTable[Learned]:
        count = len(gaussians.means)
        ids = group.rank + group.size * torch.arange(count, device=gaussians.means.device)
        arrays = {name: array.clone(memory_format=torch.contiguous_format)
                  for name, array in gaussians._asdict().items()}  # fmt: skip
        return cls({IDS: ids, **arrays}, {}, group.size * count, type(gaussians))

    @classmethod
    def from_tensors(
        cls, tensors: dict[str, Tensor], next_id: int, form: Any = Gaussians
    ) -> GaussianTable[Learned]:
        """The inverse of `tensors`."""
        attributes = {name: tensors[name] for name in (IDS, *form._fields)}
        attributes |= {n: a for n, a in tensors.items() if not n.startswith(_BUFFERS)}
        buffers = {n.removeprefix(_BUFFERS): a for n, a in tensors.items() if n not in attributes}
        return cls(attributes, buffers, next_id, form)

    def tensors(self) -> dict[str, Tensor]:
        return self.attributes | {_BUFFERS + name: array for name, array in self.buffers.items()}

    def __len__(self) -> int:
        return len(self.ids)

    def share(self, group: Group) -> None:
        """Become one shard of a group's table. From a common start, each takes every nth id."""
        self.group, self.next_id = group, int(group.max(torch.tensor(self.next_id)))
        self.recount()

    def recount(self) -> None:
        self._elsewhere = self.group.total(len(self)) - len(self)

    @property
    def total(self) -> int:
        """The rows of all the shards, as of the last `recount`."""
        return len(self) + self._elsewhere

    @property
    def ids(self) -> Tensor:
        return self.attributes[IDS]

    @property
    def gaussians(self) -> Learned:
        """The table's own memory, until the next `reindex`."""
        return self._form._make(self.attributes[name] for name in self._form._fields)

    def buffer(self, name: str, *shape: int) -> Tensor:
        """The buffer of this name, which starts as zeros [N, *shape]."""
        if name not in self.buffers:
            self.buffers[name] = self.gaussians.means.new_zeros(len(self), *shape)
        return self.buffers[name]

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """If the block fails, the rows are as they were. Before its first `reindex`, it may
        change only their scales, opacities and statistics, and the last are not put back.

        The old arrays are held meanwhile, which is worth it only for a GPU that is alone: the host
        rarely survives running out of memory, and a group cannot go back together.
        """
        if self.ids.is_cpu or self.group.size > 1:
            yield
            return
        edited = {name: self.attributes[name].clone() for name in ("log_scales", "opacity_logits")}
        before = self.attributes | edited, dict(self.buffers), self.next_id
        try:
            yield
        except BaseException:
            self.attributes, self.buffers, self.next_id = before
            raise

    def has_room_for(self, total: int) -> bool:
        """Whether every rank could hold its part of that many rows, beside those that it has."""
        rows, arrays = max(len(self), total // self.group.size), self.tensors().values()
        trial = []
        with suppress(torch.OutOfMemoryError):
            trial = [array.new_empty(rows, *array.shape[1:]) for array in arrays]
        return self.group.total(bool(trial)) == self.group.size

    def reindex(self, sources: Tensor, new: Tensor | None = None) -> None:
        """Make row i a copy of row `sources[i]`. This is the only way to add, remove or reorder.

        Rows marked in the mask `new` are offspring: they get fresh ids and zeros in their buffers.
        Each old row may go on as one row at most that is not marked.
        """
        for arrays in (self.attributes, self.buffers):
            for name, array in arrays.items():
                arrays[name] = array.index_select(0, sources)
        if new is not None:
            offspring = new.nonzero()[:, 0]
            for array in self.buffers.values():
                array.index_fill_(0, offspring, 0)
            places = self.group.size * torch.arange(len(offspring), device=new.device)
            self.ids[offspring] = self.next_id + self.group.rank + places
            self.next_id += self.group.size * len(offspring)

    def append(self, gaussians: Learned) -> None:
        """New rows that are nobody's offspring. Other attributes copy the first row's."""
        count, device = len(self), self.ids.device
        if count == 0:  # nothing to copy, and nothing left to train
            return
        places = torch.arange(count + len(gaussians.means), device=device)
        self.reindex(torch.where(places < count, places, 0), places >= count)
        for array, new in zip(self.gaussians, gaussians, strict=True):
            array[count:] = new.to(device)
