"""The launch path, against the emulated driver and against NVIDIA's real bindings."""

import ctypes
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from cuda.bindings.driver import CUresult

from impasto import ImpastoError
from impasto.cuda.arguments import STRUCT_FLOATS
from impasto.cuda.sources import signatures
from support import emulator
from support.device.second_device import DEVICE, SecondDevice

pytestmark = pytest.mark.exhaustive
CPU = torch.device("cpu")
SPLAT = torch.tensor([[16.0, 16, 1, 0, 1, 1, 0, 0, 0, 1]])  # at the corner of four tiles


@pytest.fixture
def driver():
    return emulator.EmulatedDriver(emulator.library())


def count_tiles(launcher):
    counts = torch.zeros(1, dtype=torch.int64)
    launcher.launch_over("count_tiles", 1, SPLAT, 1, 32, 0, 32, None, counts)
    return counts.item()


def test_parameters_have_the_sizes_that_the_compiler_gives_them(driver):
    sizes = {"int": 4, "int64": 8, "float": 4} | {k: 4 * n for k, n in STRUCT_FLOATS.items()}
    for name, signature in signatures().items():
        size_of = getattr(driver.library, f"size_{name}")
        expected = [8 if p.pointer else sizes[p.kind] for p in signature.parameters] + [0]
        assert [size_of(ctypes.c_size_t(i)) for i in range(len(expected))] == expected


def test_any_thread_can_launch_and_keeps_the_context_that_it_had(driver):
    launcher = emulator.launcher_for(driver, CPU)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(count_tiles, launcher).result() == 4
        assert pool.submit(driver.context_stack).result() == []
    driver.cuCtxPushCurrent("another GPU's")
    assert count_tiles(launcher) == 4
    assert driver.context_stack() == ["another GPU's"]


def test_a_host_pointer_never_reaches_the_driver(driver):
    with SecondDevice(), pytest.raises(ValueError, match="splats must be on meta, not on cpu"):
        count_tiles(emulator.launcher_for(driver, DEVICE))
    assert driver.launches == []


@pytest.mark.parametrize(
    "call", [name for name in dir(emulator.EmulatedDriver) if name[:2] == "cu"]
)
def test_every_status_is_checked(driver, call):
    setattr(driver, call, lambda *arguments: (CUresult.CUDA_ERROR_ILLEGAL_ADDRESS, None))
    with pytest.raises(ImpastoError, match=f"{call} failed with CUDA_ERROR_ILLEGAL_ADDRESS"):
        count_tiles(emulator.launcher_for(driver, CPU))


def test_the_real_bindings_pass_on_what_the_launcher_means(tmp_path):
    """All of `load_kernels` runs, with real NVRTC and cuda-bindings over a libcuda that prints."""
    library = tmp_path / "libcuda.so.1"
    flags = ["-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", library]
    subprocess.check_call([*emulator.COMPILER, emulator.HERE / "libcuda.cpp", *flags])
    script = """
import types, torch
from impasto.cuda.loading import load_kernels
torch.cuda.get_device_capability = lambda device: (8, 6)
torch.cuda.get_device_name = lambda device: 'a GPU'
torch.cuda.current_stream = lambda device: types.SimpleNamespace(cuda_stream=0x7F1234567890)
given = torch.zeros(700, 10), 700, 33, 0, 16, None, torch.zeros(700).long()
load_kernels(torch.device("cpu"))._launch_over("count_tiles", 700, *given)
"""
    variables = {"LD_LIBRARY_PATH": str(tmp_path), "IMPASTO_CACHE": str(tmp_path)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | variables)
    assert printed.decode() == (
        "count_tiles grid 3 1 1 threads 256 shared 0 stream 0x7f1234567890 extra 0 count 700 "
        "width 33\n"
    )
