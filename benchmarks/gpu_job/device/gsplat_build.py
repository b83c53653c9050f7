"""gsplat's CUDA extension, which it compiles when it is first used."""

import importlib
import os
from importlib.util import find_spec
from pathlib import Path

from impasto.core.system.quotas import memory_limit

_BYTES_A_COMPILER = 6e9


def build() -> str | None:
    """Returns why it cannot be tried. A build that fails raises."""
    if find_spec("gsplat") is None:
        return "gsplat is not installed"
    jobs = min(len(os.sched_getaffinity(0)), int(memory_limit() / _BYTES_A_COMPILER))
    os.environ.setdefault("MAX_JOBS", str(max(1, jobs)))
    if importlib.import_module("gsplat.cuda._backend")._C is None:
        return "gsplat found no CUDA toolkit to build with"
    return None


def is_built() -> bool:
    """Without loading it, which would start a build."""
    if find_spec("gsplat") is None:
        return False
    importlib.import_module("gsplat")
    if find_spec("gsplat.csrc") is not None:  # a prebuilt wheel
        return True
    from torch.utils.cpp_extension import _get_build_directory  # as gsplat itself does

    return Path(_get_build_directory("gsplat_cuda", False), "gsplat_cuda.so").exists()
