"""Loads the kernels into a GPU's primary context, which is torch's, and launches them."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from impasto.cuda.arguments import pack
from impasto.cuda.nvidia import CheckedApi
from impasto.cuda.sources import programs, signatures

Grid = tuple[int, int, int]


class Launcher:
    def __init__(
        self,
        driver: CheckedApi,
        device: torch.device,
        image_of: Callable[[str], bytes],
        current_stream: Callable[[], int],
    ) -> None:
        self.device = device
        self._call, self._current_stream = driver.call, current_stream
        self._call("cuInit", 0)
        # Retained for the life of the process, as are the modules loaded into it.
        handle = self._call("cuDeviceGet", device.index or 0)
        self._context = self._call("cuDevicePrimaryCtxRetain", handle)
        images = {file: image_of(file) for file in programs()}
        with self._current():
            modules = {file: self._call("cuModuleLoadData", images[file]) for file in images}
            self._functions: dict[str, Any] = {
                name: self._call("cuModuleGetFunction", modules[signature.file], name.encode())
                for name, signature in signatures().items()
            }

    def launch(self, name: str, grid: Grid, *arguments: object) -> None:
        """Queue a kernel on torch's current stream, which also orders the reuse of its memory."""
        signature = signatures()[name]
        values = pack(signature, arguments, self.device)
        if 0 in grid:
            return
        addresses = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        block, stream = (signature.threads, 1, 1), self._current_stream()
        with self._current():
            function, parameters = self._functions[name], ctypes.addressof(addresses)
            self._call("cuLaunchKernel", function, *grid, *block, 0, stream, parameters, 0)

    def launch_over(self, name: str, count: int, *arguments: object) -> None:
        """With a thread for each of `count` items."""
        self.launch(name, (-(-count // signatures()[name].threads), 1, 1), *arguments)

    @contextmanager
    def _current(self) -> Iterator[None]:
        """The calling thread may have no context, as autograd's can, or another GPU's."""
        self._call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            self._call("cuCtxPopCurrent")
