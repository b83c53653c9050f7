"""Photos as a ViewSource, decoded once."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from impasto.core.camera import Array, Camera
from impasto.core.system.allocator import release_freed_memory
from impasto.core.view import SeedPoints, View
from impasto.data.capture import Photo
from impasto.data.images.decoding import Size, UndecodableError, decode, resize
from impasto.data.images.masks import WHOLLY, coverage, read_mask
from impasto.data.images.pixel_cache import PixelCache
from impasto.data.images.undistortion import source_size, undistort

SMALL_SIDE = 160  # pixels on the longer side of a copy of each photo, which is also its thumbnail
_DECODED_AT_ONCE = 4  # for each thread


class PhotoViews:
    """Photos no larger than `resolution`, in a world with `origin` subtracted.

    Every other size is made from that base size, or from the small copy if it is smaller still.
    That is so whether or not they are cached, so pixels never depend on what the cache holds.
    Views share their pixels with the cache: do not change them in place.
    """

    def __init__(
        self,
        photos: Sequence[Photo],
        seeds: SeedPoints | None = None,
        *,
        resolution: int | None = None,
        origin: Array | None = None,
        cache: PixelCache | None = None,
    ) -> None:
        shift = np.zeros(3) if origin is None else origin
        self._photos, self._cache = tuple(photos), cache
        self._cameras = tuple(p.camera.within(resolution).relative_to(shift) for p in photos)
        self._seeds = None if seeds is None else replace(seeds, positions=seeds.positions - shift)

    @property
    def cameras(self) -> Sequence[Camera]:
        return self._cameras

    def __len__(self) -> int:
        return len(self._photos)

    def __getitem__(self, index: int) -> View:
        return self.view(index)

    def seed_points(self) -> SeedPoints | None:
        return self._seeds

    def view(self, index: int, downscale: float = 1.0) -> View:
        photo, camera = self._photos[index], self._cameras[index].downscaled(downscale)
        planes = self._planes(index, (camera.width, camera.height))
        if photo.mask is None:
            return View(photo.name, camera, planes)
        return View(photo.name, camera, planes[:-1], planes[-1] >= WHOLLY)

    def preload(self) -> dict[int, UndecodableError]:
        """Decode every photo into the cache, on all threads. Returns the failures, by index."""
        assert self._cache is not None
        failures, waiting, threads = {}, iter(range(len(self._photos))), torch.get_num_threads()
        with ThreadPoolExecutor(threads) as pool:
            while batch := list(islice(waiting, _DECODED_AT_ONCE * threads)):
                for index, future in [(i, pool.submit(self._both_sizes, i)) for i in batch]:
                    try:
                        for size, planes in future.result().items():
                            self._cache.put(self._key(index, size), planes)
                    except UndecodableError as error:
                        failures[index] = error
                release_freed_memory()
        return failures

    def _base_size(self, index: int) -> Size:
        return self._cameras[index].width, self._cameras[index].height

    def _small_size(self, index: int) -> Size:
        camera = self._cameras[index].within(SMALL_SIDE)
        return camera.width, camera.height

    def _both_sizes(self, index: int) -> dict[Size, Tensor]:
        base, small, planes = self._base_size(index), self._small_size(index), self._decode(index)
        return {base: planes} | (
            {} if small == base else {small: self._shrunk(index, planes, small)}
        )

    def _shrunk(self, index: int, planes: Tensor, size: Size) -> Tensor:
        if self._photos[index].mask is None:
            return resize(planes, size)
        mask = coverage(Image.fromarray(planes[-1].numpy()), size)
        return torch.cat([resize(planes[:-1], size), mask])

    def _key(self, index: int, size: Size) -> tuple[object, ...]:
        photo = self._photos[index]
        return photo.path, photo.turns, photo.mirrored, self._base_size(index), size

    def _decode(self, index: int) -> Tensor:
        photo, size = self._photos[index], self._base_size(index)
        whole = size if photo.lens is None else source_size(photo.lens, size)
        stored = whole[::-1] if photo.turns % 2 else whole
        pixels = decode(photo.path, stored).rot90(photo.turns, (1, 2))
        pixels = pixels.flip(2) if photo.mirrored else pixels
        opaque = len(pixels) == 4 and bool(pixels[3].min() == 255)
        parts = [pixels[:3] if opaque else pixels]
        if photo.mask is not None:
            mask = read_mask(photo.mask)
            if (mask.width > mask.height) == (
                stored[0] > stored[1]
            ):  # it was turned with its photo
                mask = mask.rotate(90 * photo.turns, expand=True)
            parts.append(coverage(mask, whole))
        if photo.lens is not None:
            parts = [undistort(part, photo.lens, size) for part in parts]
        return torch.cat(parts).contiguous()

    def _planes(self, index: int, size: Size) -> Tensor:
        """The photo's pixels, and then its mask's if it has one."""
        key, base = self._key(index, size), self._base_size(index)
        planes = None if self._cache is None else self._cache.get(key)
        if planes is not None:
            return planes
        if size == base:
            planes = self._decode(index)
        else:
            source = self._small_size(index) if max(size) < SMALL_SIDE < max(base) else base
            planes = self._shrunk(index, self._planes(index, source), size)
        if self._cache is not None:
            self._cache.put(key, planes)
        return planes
