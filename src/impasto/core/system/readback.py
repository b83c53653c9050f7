"""Reads figures from a GPU without leaving it idle."""

from collections import deque

from torch import Tensor

from impasto.core.system.events import DeviceEvent


class AsyncCopy:
    """A copy on its way to the host. Reading it waits for no work that was queued after it."""

    def __init__(self, figures: Tensor) -> None:
        self._copy = figures.to("cpu", non_blocking=True)
        self._event = DeviceEvent(figures.device)

    def read(self) -> list[float]:
        self._event.wait()
        return self._copy.tolist()


class Readback:
    """Each swap starts a copy to the host, and returns the figures of `lag` swaps before.

    They have arrived if the host has waited for the device since, as every projection does. On the
    CPU there is nothing to wait for, and figures are never late.
    """

    def __init__(self, lag: int = 1) -> None:
        self._lag = lag
        self._coming: deque[AsyncCopy] = deque()

    def swap(self, figures: Tensor) -> list[float]:
        """The first swap waits for its own figures."""
        return self.swap_without_waiting(figures) or figures.tolist()

    def swap_without_waiting(self, figures: Tensor) -> list[float] | None:
        if figures.device.type == "cpu":
            return figures.tolist()
        self._coming.append(AsyncCopy(figures))
        return self._coming.popleft().read() if len(self._coming) > self._lag else None
