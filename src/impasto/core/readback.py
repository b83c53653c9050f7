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
        if figures.device.type == "cpu":
            return figures.tolist()
        arrived = figures if self._coming is None else self._coming
        self._coming = figures.to("cpu", non_blocking=True)
        return arrived.tolist()
