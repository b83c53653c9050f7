"""NCCL's process group, and a thread that frees the GPU when another rank will never answer.

NCCL's calls only queue work. If a rank is lost, that work never ends, and the host hangs at its
next wait for the GPU. torch's own watchdog would kill the process a minute after its timeout, and
its blocking wait leaves the GPU idle at every call.
"""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch

from impasto.core.system.events import DeviceEvent

# torch reads these as it makes the group. They leave every failure to this module.
SETTINGS = {
    "TORCH_NCCL_BLOCKING_WAIT": "0",
    "TORCH_NCCL_ASYNC_ERROR_HANDLING": "0",
    "TORCH_NCCL_DUMP_ON_TIMEOUT": "0",
    "TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC": "0",  # its watchdog holds a lock for four times this
}
_POLL = 0.2  # seconds
_SUSPECT = 0.5  # seconds, after which a call is looked into
_LAST_RESORT = 30.0  # seconds for an abort to free the GPU


@dataclass
class _Call:
    began: float
    end: DeviceEvent | None = None  # None while the host is still inside it


class NcclGroup:
    def __init__(
        self, nccl: Any, device: torch.device, loss: Callable[[float], str | None]
    ) -> None:
        """`loss` hears for how many seconds a call has gone on, and may say why to give up."""
        self.nccl, self._device, self._loss = nccl, device, loss
        self._calls: deque[_Call] = deque()
        self._closed, self._once = threading.Event(), threading.Lock()
        self._aborting = threading.Thread(target=self._abort, daemon=True)
        self._watching = threading.Thread(target=self._watch, daemon=True)
        self._watching.start()

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Around one of NCCL's calls, or the wait that puts its end into the GPU's queue."""
        self._calls.append(call := _Call(time.monotonic()))
        try:
            yield
        finally:
            call.end = DeviceEvent(self._device)

    def close(self) -> None:
        """An abort needs no other rank, whereas an orderly shutdown hangs unless all take part."""
        self._start_abort()
        self._aborting.join()
        self._closed.set()
        self._watching.join()

    def _start_abort(self) -> None:
        with self._once:
            if self._aborting.ident is None:
                self._aborting.start()

    def _abort(self) -> None:
        self._use_device()
        self.nccl.abort()

    def _watch(self) -> None:
        self._use_device()
        lost = None
        while not self._closed.wait(_POLL):
            seconds = self._longest_call()
            if seconds < _SUSPECT or (message := self._loss(seconds)) is None:
                continue
            self._start_abort()
            lost = lost or time.monotonic()
            if time.monotonic() - lost > _LAST_RESORT:
                # No exception can reach a thread that is stuck inside NCCL.
                os.write(2, f"Error: {message}\n".encode())
                os._exit(1)

    def _longest_call(self) -> float:
        while self._calls:
            oldest = self._calls[0]
            if oldest.end is None or not oldest.end.is_passed():
                return time.monotonic() - oldest.began
            self._calls.popleft()
        return 0.0

    def _use_device(self) -> None:
        """A new thread would otherwise open a context on the first GPU."""
        if self._device.type == "cuda":
            torch.cuda.set_device(self._device)
