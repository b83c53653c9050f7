"""Reads figures from a GPU without waiting for it."""

from torch import Tensor


class Readback:
    """Each swap starts a copy to the host, and returns the figures of the swap before.

    The caller must wait for the device once between swaps, as every projection does; the earlier
    copy has then arrived. On the CPU there is nothing to wait for, and figures are never late.
    """

    def __init__(self) -> None:
        self._coming: Tensor | None = None

    def swap(self, figures: Tensor) -> list[float]:
        """The first swap waits for its own figures."""
        return self.swap_without_waiting(figures) or figures.tolist()

    def swap_without_waiting(self, figures: Tensor) -> list[float] | None:
        if figures.device.type == "cpu":
            return figures.tolist()
        arrived, self._coming = self._coming, figures.to("cpu", non_blocking=True)
        return None if arrived is None else arrived.tolist()
