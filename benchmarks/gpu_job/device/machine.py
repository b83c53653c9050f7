"""The GPU, its kernels, and what the report says of the machine."""

import importlib.metadata
import os
import platform
import re
import subprocess
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from pathlib import Path

import torch

from impasto.cpu.modules import chosen_instruction_set
from impasto.cuda.backend import CudaKernels
from impasto.cuda.compiler import Compiler
from impasto.cuda.tuning import Tuning
from impasto.ops import backend
from impasto.ops.checks.selfcheck import TOLERANCE


@cache
def _loaded() -> CudaKernels:
    """Without the first-use check, so that wrong kernels can be reported on."""
    return backend.load_kernels(backend.current_gpu())


def kernels_with(tuning: dict) -> CudaKernels:
    """What `tuning` leaves out is the default, whatever was measured before."""
    kernels = _loaded()
    kernels.tuning = Tuning(**tuning)
    return kernels


def gpu_name() -> str:
    return torch.cuda.get_device_name(backend.current_gpu())


def describe() -> dict:
    """It also compiles the kernels into their cache, so that no later process waits for that."""
    if obstacle := backend.why_no_gpu():
        return {"obstacle": obstacle}
    device = backend.current_gpu()
    gpu, count = torch.cuda.get_device_properties(device), torch.cuda.device_count()
    _loaded()
    software = {
        "impasto": _version("impasto"),
        "Python": platform.python_version(),
        "torch": torch.__version__,
        "NVRTC": "{}.{}".format(*Compiler().version),
        "gsplat": _version("gsplat"),
        "driver": _printed("nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"),
        "commit": _printed("git", "-C", Path(__file__).parent, "describe", "--always", "--dirty"),
    }
    facts = {
        "GPU": f"{count} × {gpu_name()}, compute capability {gpu.major}.{gpu.minor}, "
        f"{gpu.total_memory / 1e9:.0f} GB",
        "Host": f"{len(os.sched_getaffinity(0))} cores of {_processor()}, with the "
        f"{chosen_instruction_set()} CPU kernels",
        "Software": ", ".join(f"{name} {value}" for name, value in software.items() if value),
    }
    return {
        "name": gpu_name(),
        "stand_in": device.type != "cuda",
        "facts": facts,
        "gpus": count,
        "gsplat": software["gsplat"],
        "pytest": _version("pytest"),
        "tolerance": TOLERANCE,
        "defaults": asdict(Tuning()),
    }


def _version(package: str) -> str | None:
    with suppress(importlib.metadata.PackageNotFoundError):
        return importlib.metadata.version(package)
    return None


def _printed(*command: str | Path) -> str | None:
    """Its first line, if it works."""
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(command, capture_output=True, text=True, timeout=20, check=True)
        return done.stdout.partition("\n")[0]
    return None


def _processor() -> str:
    found = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    return found[1] if found else platform.machine()
