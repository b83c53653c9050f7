"""Finds the extension modules that this processor can run."""

import importlib
import os
from types import ModuleType

import torch  # before the modules, so that they share its OpenMP threads

from impasto.core.errors import ImpastoError

CHOICE_VARIABLE = "IMPASTO_INSTRUCTION_SET"
_AVX2 = "avx2", "fma3", "bmi", "bmi2"
_NEEDS = {
    "avx512": (*_AVX2, "avx512_f", "avx512_dq", "avx512_vl", "avx512_bw"),
    "avx2": _AVX2,
    "baseline": (),
}


def load_module(instruction_set: str) -> ModuleType:
    try:
        return importlib.import_module(f"impasto.cpu._{instruction_set}")
    except ImportError as error:
        raise ImpastoError(
            f"The {instruction_set} CPU kernels do not load: {error}. Install impasto again."
        ) from error


def runnable_instruction_sets() -> list[str]:
    """The fastest first. The baseline is SSE2 on x86-64, and NEON on 64-bit Arm."""
    has = torch.cpu.get_capabilities()
    return [name for name, needs in _NEEDS.items() if all(map(has.get, needs))]


def chosen_instruction_set() -> str:
    runnable = runnable_instruction_sets()
    choice = os.environ.get(CHOICE_VARIABLE) or runnable[0]
    if choice not in runnable:
        raise ImpastoError(
            f"{CHOICE_VARIABLE} is {choice!r}, which this processor cannot run. "
            f"Unset it, or choose from: {', '.join(runnable)}."
        )
    return choice
