"""The kernels for a real GPU."""

from concurrent.futures import ThreadPoolExecutor

import torch

from impasto.core.errors import ImpastoError
from impasto.cuda.backend import CudaKernels
from impasto.cuda.compiler import Compiler
from impasto.cuda.launcher import Launcher
from impasto.cuda.nvidia import CheckedApi
from impasto.cuda.sources import programs
from impasto.cuda.tuning import tuning_for


def load_kernels(device: torch.device) -> CudaKernels:
    """`device` must have an index. Files that are not in the cache compile side by side."""
    compiler, (major, minor) = Compiler(), torch.cuda.get_device_capability(device)
    if torch.version.cuda and compiler.version[0] > int(torch.version.cuda.partition(".")[0]):
        raise ImpastoError(
            f"NVRTC {compiler.version[0]} was found, but torch is built for CUDA "
            f"{torch.version.cuda}, so the driver may not load its code. Uninstall the newer "
            "nvidia-cuda-nvrtc, or install a torch that is built for it."
        )
    target = compiler.target_for(10 * major + minor)
    with ThreadPoolExecutor() as pool:
        images = {file: pool.submit(compiler.image, file, target) for file in programs()}
    return CudaKernels(
        Launcher(
            CheckedApi("driver"),
            device,
            lambda file: images[file].result(),
            lambda: torch.cuda.current_stream(device).cuda_stream,
        ),
        tuning_for(torch.cuda.get_device_name(device)),
    )
