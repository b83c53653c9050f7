"""Photos as a ViewSource, decoded on demand and cached."""

from collections import OrderedDict
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Array, Camera
from impasto.core.view import SeedPoints, View
from impasto.data.capture import Photo
from impasto.data.images import Size, decode, read_header, resize


class PhotoViews:
    """Photos no larger than `resolution`, in a world with `origin` subtracted.

    Every other size is made from that base size, cached or not, so pixels never depend on what
    the cache holds. Views share their pixels with the cache: do not change them in place.
    """

    def __init__(
        self,
        photos: Sequence[Photo],
        seeds: SeedPoints | None = None,
        *,
        resolution: int | None = None,
        origin: Array | None = None,
        cache_bytes: int = 1_000_000_000,
    ) -> None:
        shift = np.zeros(3) if origin is None else origin
        self._photos = tuple(photos)
        self._cameras = tuple(p.camera.within(resolution).relative_to(shift) for p in photos)
        self._seeds = None if seeds is None else replace(seeds, positions=seeds.positions - shift)
        self._cache: OrderedDict[tuple[int, Size], Tensor] = OrderedDict()
        self._free_bytes = cache_bytes
        self._cache_bytes = cache_bytes

    @property
    def cameras(self) -> Sequence[Camera]:
        return self._cameras

    def seed_points(self) -> SeedPoints | None:
        return self._seeds

    def view(self, index: int, downscale: float = 1.0) -> View:
        camera = self._cameras[index].downscaled(downscale)
        pixels = self._pixels(index, (camera.width, camera.height))
        return View(self._photos[index].name, camera, pixels)

    def preload(self) -> None:
        """Decode as many photos as fit in the cache, on all threads."""
        indices = self._uncached_that_fit()
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for index, pixels in zip(indices, pool.map(self._decode, indices), strict=True):
                self._store(index, self._base_size(index), pixels)

    def _uncached_that_fit(self) -> list[int]:
        indices, room = [], self._free_bytes
        for index, photo in enumerate(self._photos):
            width, height = size = self._base_size(index)
            if (index, size) in self._cache:
                continue
            header = read_header(photo.path)
            room -= width * height * (4 if header and header.has_alpha else 3)
            if room < 0:
                break
            indices.append(index)
        return indices

    def _base_size(self, index: int) -> Size:
        return self._cameras[index].width, self._cameras[index].height

    def _decode(self, index: int) -> Tensor:
        return decode(self._photos[index].path, self._base_size(index))

    def _pixels(self, index: int, size: Size) -> Tensor:
        if (index, size) in self._cache:
            self._cache.move_to_end((index, size))
            return self._cache[index, size]
        base = self._base_size(index)
        pixels = self._decode(index) if size == base else resize(self._pixels(index, base), size)
        self._store(index, size, pixels)
        return pixels

    def _store(self, index: int, size: Size, pixels: Tensor) -> None:
        if pixels.nbytes > self._cache_bytes:
            return
        while self._free_bytes < pixels.nbytes:
            self._free_bytes += self._cache.popitem(last=False)[1].nbytes
        self._cache[index, size] = pixels
        self._free_bytes -= pixels.nbytes
