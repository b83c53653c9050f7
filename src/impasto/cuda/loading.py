"""The kernels for a real GPU."""

from concurrent.futures import ThreadPoolExecutor

import torch

from impasto.cuda.backend import CudaKernels
from impasto.cuda.compiler import Compiler
from impasto.cuda.launcher import Launcher
from impasto.cuda.nvidia import CheckedApi
from impasto.cuda.sources import programs


def load_kernels(device: torch.device) -> CudaKernels:
    """`device` must have an index. Files that are not in the cache compile side by side."""
    compiler, (major, minor) = Compiler(), torch.cuda.get_device_capability(device)
    target = compiler.target_for(10 * major + minor)
    with ThreadPoolExecutor() as pool:
        images = {file: pool.submit(compiler.image, file, target) for file in programs()}
    return CudaKernels(
        Launcher(
            CheckedApi("driver"),
            device,
            lambda file: images[file].result(),
            lambda: torch.cuda.current_stream(device).cuda_stream,
        )
    )
