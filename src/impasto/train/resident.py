"""Keeps training images on the GPU."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from impasto.core.camera import Camera
from impasto.core.protocols import ViewSource
from impasto.core.view import SeedPoints, View

RESIDENT_BYTES = 2_000_000_000


class ResidentViews:
    """Views that do not fit are sent each time. Every photo is used once an epoch, so there is
    nothing to gain by evicting one for another of the same size."""

    def __init__(self, views: ViewSource, device: torch.device, room: int = RESIDENT_BYTES) -> None:
        self._views, self._device, self._room = views, device, room
        self._resident: dict[int, tuple[float, View]] = {}

    @property
    def cameras(self) -> Sequence[Camera]:
        return self._views.cameras

    def seed_points(self) -> SeedPoints | None:
        return self._views.seed_points()

    def view(self, index: int, downscale: float = 1.0) -> View:
        if index in self._resident:
            kept_at, view = self._resident[index]
            if kept_at == downscale:
                return view
            del self._resident[index]
            self._room += _bytes_of(view)
        view = self._views.view(index, downscale)
        mask = None if view.mask is None else self._send(view.mask)
        view = replace(view, pixels=self._send(view.pixels), mask=mask)
        if _bytes_of(view) <= self._room:
            self._resident[index] = downscale, view
            self._room -= _bytes_of(view)
        return view

    def _send(self, array: torch.Tensor) -> torch.Tensor:
        # A large copy from pageable memory would hold up the host, non-blocking or not.
        pinned = array.pin_memory() if self._device.type == "cuda" else array
        return pinned.to(self._device, non_blocking=True)


def _bytes_of(view: View) -> int:
    return view.pixels.nbytes + (0 if view.mask is None else view.mask.nbytes)
