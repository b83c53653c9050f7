"""Chooses the device and its kernels."""

from collections.abc import Iterable
from functools import cache
from typing import cast, get_args

import torch

from impasto.core.errors import ImpastoError
from impasto.core.options import BackendName, DeviceName
from impasto.cpu.backend import CpuKernels
from impasto.cpu.modules import chosen_instruction_set, load_module
from impasto.cpu.threads import fit_threads_to_quota
from impasto.cuda.loading import load_kernels
from impasto.ops.checks.first_use import CheckedKernels
from impasto.ops.interfaces import Kernels

CPU = torch.device("cpu")


def why_no_gpu() -> str | None:
    """The cause and the remedy, or None if there is a GPU to use."""
    if torch.version.cuda is None:
        return (
            f"this torch ({torch.__version__}) is not built for CUDA. For an NVIDIA GPU, install "
            "a build that is, with the command from pytorch.org"
        )
    if not torch.cuda.is_available():
        return "torch finds no NVIDIA GPU. Check `nvidia-smi`, the driver and CUDA_VISIBLE_DEVICES"
    return None


def current_gpu() -> torch.device:
    return torch.device("cuda", torch.cuda.current_device())


def choose_device(name: DeviceName = "auto") -> torch.device:
    if name not in get_args(DeviceName):
        raise ImpastoError(f"--device is {name!r}. Choose from: {', '.join(get_args(DeviceName))}.")
    fit_threads_to_quota()
    cause = None if name == "cpu" else why_no_gpu()
    if name == "cuda" and cause:
        raise ImpastoError(f"Cannot use --device cuda: {cause}.")
    return CPU if name == "cpu" or cause else current_gpu()


def kernels_for(
    device: torch.device = CPU, backend: BackendName = "auto", needed: Iterable[type] = ()
) -> Kernels:
    """Never a slower backend than the one asked for: if that fails, so does this.

    On a GPU, the `needed` families of kernels are checked now, and any other at its first use.
    """
    if backend not in get_args(BackendName):
        choices = ", ".join(get_args(BackendName))
        raise ImpastoError(f"--backend is {backend!r}. Choose from: {choices}.")
    if backend == "gsplat":
        if device.type == "cpu":
            raise ImpastoError("--backend gsplat needs an NVIDIA GPU. On the CPU, leave it out.")
        from impasto.ops.gsplat import GsplatKernels

        return GsplatKernels()
    if device.type == "cpu":
        return _cpu_kernels()
    kernels = _gpu_kernels(device)
    kernels.check(needed)
    return cast(Kernels, kernels)


@cache
def _cpu_kernels() -> Kernels:
    fit_threads_to_quota()
    return CpuKernels(load_module(chosen_instruction_set()))


@cache
def _gpu_kernels(device: torch.device) -> CheckedKernels:
    return CheckedKernels(load_kernels(device), device, _cpu_kernels())
