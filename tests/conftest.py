import importlib
import os
import sys

import pytest

from impasto import TrainOptions
from impasto.api import train
from impasto.cpu.backend import CpuKernels
from impasto.cpu.modules import load_module, runnable_instruction_sets
from impasto.data.demo import make_demo_capture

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


@pytest.fixture(scope="session")
def capture(tmp_path_factory):
    """The demo scene as a small COLMAP project. Tests must not change it."""
    folder = tmp_path_factory.mktemp("capture")
    make_demo_capture(folder, views=24, width=64, height=48)
    return folder


@pytest.fixture(scope="session")
def run(capture, tmp_path_factory):
    """A finished run on `capture`. Tests that change it must copy it first."""
    folder = tmp_path_factory.mktemp("run")
    train(capture, folder, TrainOptions(steps=700, test_every=8, max_gaussians=3000))
    return folder
