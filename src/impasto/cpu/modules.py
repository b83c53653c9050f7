"""Finds the extension modules that this processor can run."""

import importlib
import os
from types import ModuleType

import torch  # noqa: F401  (loaded first, so that the modules share its OpenMP threads)

from impasto.core.errors import ImpastoError

CHOICE_VARIABLE = "IMPASTO_INSTRUCTION_SET"


def load_module(instruction_set: str) -> ModuleType:
    try:
        return importlib.import_module(f"impasto.cpu._{instruction_set}")
    except ImportError as error:
        raise ImpastoError(
            f"The {instruction_set} CPU kernels do not load: {error}. "
            "Reinstall impasto from its folder with `pip install .`, which needs a C++ compiler."
        ) from error


def runnable_instruction_sets() -> list[str]:
    """The fastest first."""
    return list(load_module("baseline").runnable_instruction_sets())


def chosen_instruction_set() -> str:
    runnable = runnable_instruction_sets()
    choice = os.environ.get(CHOICE_VARIABLE) or runnable[0]
    if choice not in runnable:
        raise ImpastoError(
            f"{CHOICE_VARIABLE} is {choice!r}, which this processor cannot run. "
            f"Unset it, or choose from: {', '.join(runnable)}."
        )
    return choice
