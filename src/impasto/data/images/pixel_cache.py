"""Decoded images: the latest in memory, and the rest in a file that no folder lists."""

import math
import mmap
import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np
import torch
from cachetools import LRUCache
from torch import Tensor

from impasto.core.callbacks import Notify
from impasto.core.files.cache_folder import FOLDER_VARIABLE, cache_folder

MEMORY_BYTES = 256_000_000
DISK_LEFT_FREE = 1_000_000_000  # for checkpoints
_LEAST_MAPPED = 1 << 15  # bytes; a process may have only so many mappings


class PixelCache:
    """Holds uint8 tensors, which nobody may change in place. Any thread may use it."""

    def __init__(
        self, memory_bytes: int = MEMORY_BYTES, notify: Notify = lambda text: None
    ) -> None:
        self._limit, self._notify = memory_bytes, notify
        # `put` evicts, since a bounded LRUCache drops what it evicts and refuses what is too large.
        self._in_memory: LRUCache[Hashable, Tensor] = LRUCache(math.inf, lambda p: p.nbytes)
        self._on_disk: dict[Hashable, tuple[int, torch.Size]] = {}  # offsets and shapes
        self._file: Any = None
        self._disk_failed, self._lock = False, threading.Lock()

    def get(self, key: Hashable) -> Tensor | None:
        with self._lock:
            if key in self._in_memory:
                return self._in_memory[key]
            if key not in self._on_disk:
                return None
            offset, shape = self._on_disk[key]
            # torch's memory is aligned, so the gap that one leaves would be too small for the next.
            pixels = np.empty(shape, np.uint8)
            self._file.seek(offset)
            self._file.readinto(pixels.data)
        return torch.from_numpy(pixels)

    def put(self, key: Hashable, pixels: Tensor) -> None:
        with self._lock:
            self._in_memory[key] = _in_own_pages(pixels)
            while self._in_memory.currsize > self._limit:
                key, pixels = self._in_memory.popitem()
                if not self._disk_failed:
                    self._spill(key, pixels)

    def _spill(self, key: Hashable, pixels: Tensor) -> None:
        try:
            # The cache folder, because the temporary one is often memory in disguise.
            folder = cache_folder() or tempfile.gettempdir()
            if shutil.disk_usage(folder).free < DISK_LEFT_FREE + pixels.nbytes:
                raise OSError(f"{folder} is nearly full")
            if self._file is None:
                self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
                weakref.finalize(self, self._file.close)
            offset = self._file.seek(0, os.SEEK_END)
            if self._file.write(pixels.contiguous().numpy().data) != pixels.nbytes:
                raise OSError(f"{folder} is full")
            self._on_disk[key] = offset, pixels.shape
        except OSError as error:
            self._disk_failed = True
            self._notify(
                f"Cannot keep decoded photos on the disk ({error}), so training will decode them "
                f"again and again. To speed it up, set {FOLDER_VARIABLE} to a folder with room."
            )


def _in_own_pages(pixels: Tensor) -> Tensor:
    """Among training's short-lived arrays, long-lived ones would keep the heap from shrinking."""
    if pixels.nbytes < _LEAST_MAPPED:
        return pixels
    pages = mmap.mmap(-1, pixels.nbytes, access=mmap.ACCESS_COPY)
    return torch.frombuffer(pages, dtype=torch.uint8).view(pixels.shape).copy_(pixels)
