"""Chooses the kernels for a device."""

from functools import cache

import torch

from impasto.core.errors import ImpastoError
from impasto.cpu.backend import CpuKernels
from impasto.cpu.modules import chosen_instruction_set, load_module
from impasto.ops.kernels import Kernels


@cache
def kernels_for(device: torch.device | str = "cpu") -> Kernels:
    if torch.device(device).type != "cpu":
        raise ImpastoError(f"impasto has no kernels for the device {device}. Use the CPU.")
    return CpuKernels(load_module(chosen_instruction_set()))
