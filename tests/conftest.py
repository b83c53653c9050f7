import importlib
import os
import sys

import pytest

from impasto.cpu.backend import CpuKernels
from impasto.cpu.modules import load_module, runnable_instruction_sets

# test_sanitisers.py reruns the conformance suite with this naming a folder of its own modules.
SANITISED = os.environ.get("IMPASTO_TEST_MODULES")


@pytest.fixture(params=runnable_instruction_sets() + (["portable16"] if SANITISED else []))
def kernels(request):
    """Each backend that this machine can run."""
    if not SANITISED:
        return CpuKernels(load_module(request.param))
    if SANITISED not in sys.path:
        sys.path.append(SANITISED)
    return CpuKernels(importlib.import_module(f"_{request.param}"))
