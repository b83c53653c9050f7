"""The processes that train one scene together. One process alone is a group too."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import torch
import torch.distributed as dist
from torch import Tensor

from impasto.core.errors import ImpastoError

_HALF_WORD = 16  # bits
_FEW = 256  # numbers, which are quicker to send to every rank than to reduce on the way
# The second is what a call hears when another that was under way has timed out.
_LATE = ("timed out", "timeout caused")
_CLOSED = ("closed by peer", "reset by peer", "broken pipe", "remote process exited")


class WorkerLostError(ImpastoError):
    pass


@dataclass(eq=False)
class Group:
    """Every rank must make the same calls in the same order. Alone, none of them does any work."""

    rank: int = 0
    size: int = 1
    prompt: Any = None  # torch's process group, which gives up after `timeout` seconds
    patient: Any = None  # another, for waiting on the leader while it poses photos
    timeout: float = 0.0
    bytes_sent: int = 0  # to other ranks
    seconds_waited: float = 0.0  # in its calls
    _loss: str | None = None

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def working_seconds(self) -> float:
        """A clock that stands still during the group's calls."""
        return time.perf_counter() - self.seconds_waited

    def part_of(self, count: int, rank: int | None = None) -> range:
        """A rank's share of that many things in a row."""
        rank = self.rank if rank is None else rank
        return range(rank * count // self.size, (rank + 1) * count // self.size)

    def sum(self, values: Tensor) -> Tensor:
        return self.later(values, "SUM")()

    def most(self, values: Tensor) -> Tensor:
        return self.later(values, "MAX")()

    def later(self, values: Tensor, operation: Literal["SUM", "MAX"]) -> Callable[[], Tensor]:
        """Start a reduction, which goes on beside other work until its result is called for."""
        if self.size == 1:
            return lambda: values
        if values.numel() <= _FEW:
            every = self._gathering(values)
            return lambda: (
                every().amax(0) if operation == "MAX" else every().sum(0).to(values.dtype)
            )
        values = values.clone(memory_format=torch.contiguous_format)
        self.bytes_sent += values.nbytes * 2 * (self.size - 1) // self.size
        return self._started(values, dist.all_reduce, values, getattr(dist.ReduceOp, operation))

    def total(self, count: int) -> int:
        return count if self.size == 1 else int(self.sum(torch.tensor([int(count)])))

    def gather(self, values: Tensor) -> Tensor:
        """[size, ...]: every rank's array, which must all have one shape."""
        return values[None] if self.size == 1 else self._gathering(values)()

    def exchange(self, rows: Tensor, giving: Sequence[int], taking: Sequence[int]) -> Tensor:
        """Send consecutive runs of rows to the ranks in turn, and return those that arrive."""
        if self.size == 1:
            return rows
        arrived = rows.new_empty(sum(taking), *rows.shape[1:])
        leaving = sum(giving) - giving[self.rank]
        self.bytes_sent += leaving * rows.shape[1:].numel() * rows.element_size()
        self._call(dist.all_to_all_single, arrived, rows.contiguous(), list(taking), list(giving))
        return arrived

    def announce(self, message: Any = None, *, patient: bool = False) -> Any:
        """The leader's message, which JSON must be able to hold."""
        if self.size == 1:
            return message
        text = torch.frombuffer(bytearray(json.dumps(message).encode()), dtype=torch.uint8)
        length = torch.tensor([len(text)])
        self._call(dist.broadcast, length, 0, group=self.patient if patient else None)
        text = text if self.leads else text.new_empty(int(length))
        self._call(dist.broadcast, text, 0, group=self.patient if patient else None)
        return json.loads(text.numpy().tobytes())

    def wait_for_all(self) -> None:
        """Without limit, for work whose length cannot be known, such as decoding photos."""
        if self.size > 1:
            self._call(dist.all_reduce, torch.zeros(1), group=self.patient)

    def share_of_largest(self, keys: Tensor, count: int) -> int:
        """How many of this rank's keys, all above zero, are among the group's `count` largest."""
        if self.size == 1:
            return min(count, len(keys))
        # Positive floats order as their bits do, so two histograms find the last that gets in.
        bits, mine = keys.float().view(torch.int32).long(), 0
        for shift in (_HALF_WORD, 0):
            digits = bits >> shift & (1 << _HALF_WORD) - 1
            tally = self.sum(torch.bincount(digits, minlength=1 << _HALF_WORD))
            above = tally.sum() - tally.cumsum(dim=0)
            last = int((above > count).sum())
            mine, count = mine + int((digits > last).sum()), count - int(above[last])
            bits = bits[digits == last]
        ties = self.gather(torch.tensor(len(bits))).tolist()
        return mine + min(len(bits), max(0, count - int(sum(ties[: self.rank]))))

    def abandon(self, cause: str) -> None:
        """The ranks are out of step for good, so every later call fails."""
        self._loss = self._loss or (
            f"{cause}, so worker {self.rank} of {self.size} is stopping. The run keeps its last "
            "checkpoint: carry on with --resume."
        )

    def _gathering(self, values: Tensor) -> Callable[[], Tensor]:
        """As an all-to-all, which takes one round. Gloo's reduction takes five times as long."""
        copies = values.expand(self.size, *values.shape).clone(
            memory_format=torch.contiguous_format
        )
        self.bytes_sent += values.nbytes * (self.size - 1)
        every = torch.empty_like(copies)
        return self._started(every, dist.all_to_all_single, every, copies)

    def _started(
        self, outcome: Tensor, collective: Callable[..., Any], *arguments: Any
    ) -> Callable[[], Tensor]:
        with self._talking():
            work = collective(*arguments, group=self.prompt, async_op=True)

        def result() -> Tensor:
            with self._talking():
                work.wait()
            return outcome

        return result

    def _call(self, collective: Callable[..., Any], *arguments: Any, group: Any = None) -> None:
        if any(isinstance(a, Tensor) and a.is_cuda for a in arguments):
            torch.cuda.synchronize()  # so that queued work is not counted as waiting
        with self._talking():
            work = collective(*arguments, group=group or self.prompt, async_op=True)
            while group is not None and not work.is_completed():
                time.sleep(0.002)  # Ctrl-C cannot end torch's own wait
            work.wait()

    @contextmanager
    def _talking(self) -> Iterator[None]:
        if self._loss is not None:
            raise WorkerLostError(self._loss)
        began = time.perf_counter()
        try:
            yield
        except RuntimeError as error:
            text = " ".join(str(error).split())
            if any(sign in text.lower() for sign in _LATE):
                self.abandon(f"Another worker has not answered for {self.timeout:g} s")
            elif any(sign in text.lower() for sign in _CLOSED):
                self.abandon("Another worker has stopped")
            else:
                self.abandon(f"The workers cannot talk ({text[:300]})")
            raise WorkerLostError(self._loss) from error
        self.seconds_waited += time.perf_counter() - began


ALONE = Group()
