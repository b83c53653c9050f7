"""Runs the real .cu files on the host, behind a stand-in for the CUDA driver."""

import ctypes
import hashlib
import os
import shlex
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from cuda.bindings.driver import CUresult

from impasto.cuda import sources
from impasto.cuda.backend import CudaKernels
from impasto.cuda.launcher import Launcher
from impasto.cuda.nvidia import CheckedApi

HERE = Path(__file__).parent
BUILD = HERE.parents[2] / "build" / "emulator"
COMPILER = shlex.split(os.environ.get("CXX", "c++"))
SANITISERS = {
    None: ["-O2"],
    "address": [
        "-O1",
        "-fsanitize=address,undefined,float-cast-overflow",
        "-fno-sanitize-recover=all",
    ],
    # Fibres of one block count as one thread. Their calls do not nest, so TSan may not track them.
    "thread": ["-O1", "-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0"],
}
SUCCESS = CUresult.CUDA_SUCCESS
STREAM = 0x57EA
ORDERS = {"forward": 0, "reverse": 1, "shuffled": 2}  # of blocks, warps and lanes


def _compile(suffix, text, *arguments):
    """Compiles `text`, unless that was done before with the same headers and arguments."""
    included = [*sources.headers().values(), *map(Path.read_text, sorted(HERE.glob("*.h")))]
    digest = hashlib.sha256(repr([text, arguments, included]).encode()).hexdigest()[:20]
    path = BUILD / f"{digest}{suffix}"
    if not path.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        command = [*COMPILER, *arguments, "-o", partial]
        done = subprocess.run(command, input=text, capture_output=True, text=True)
        if "boost" in done.stderr and done.returncode:
            raise RuntimeError("The emulator needs Boost.Context: apt install libboost-context-dev")
        assert done.returncode == 0, done.stderr
        partial.replace(path)
    return str(path)


def build(sanitiser=None, programs=None):
    """A shared library with every kernel. `programs` stands in for the real .cu files."""
    flags = ["-std=c++20", "-fPIC", "-g1", "-Wall", "-Werror", *SANITISERS[sanitiser]]
    flags += [f"-I{folder}" for folder in (HERE, sources.KERNELS, sources.MATH)]
    units = [(HERE / "scheduler.cpp").read_text()]
    for file, text in (programs or sources.programs()).items():
        entries = [f"EMULATE({s.name})" for s in sources.signatures().values() if s.file == file]
        units.append("\n".join(['#include "emulated.h"', f'#line 1 "{file}"', text, *entries]))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = pool.map(lambda unit: _compile(".o", unit, *flags, "-c", "-xc++", "-"), units)
    return _compile(".so", "", *flags, "-shared", *objects, "-lboost_context", "-pthread")


class EmulatedDriver:
    """The calls of cuda.bindings.driver that the launcher makes, as strict as the real ones."""

    def __init__(self, library, order="forward", launches=None, tensor_cores=True):
        self.library = ctypes.CDLL(library)
        self.library.run_grid.restype = ctypes.c_bool
        self.launches = [] if launches is None else launches
        self._order, self._tensor_cores = ORDERS[order], tensor_cores
        self._initialised = False
        self._contexts = {}  # a stack for each thread

    def context_stack(self):
        return self._contexts.setdefault(threading.get_ident(), [])

    def _in_context(self):
        return SUCCESS if self.context_stack() else CUresult.CUDA_ERROR_INVALID_CONTEXT

    def cuInit(self, flags):
        self._initialised = flags == 0
        return (SUCCESS,)

    def cuDeviceGet(self, ordinal):
        return SUCCESS if self._initialised else CUresult.CUDA_ERROR_NOT_INITIALIZED, ordinal

    def cuDevicePrimaryCtxRetain(self, dev):
        return SUCCESS, f"context of {dev}"

    def cuCtxPushCurrent(self, ctx):
        self.context_stack().append(ctx)
        return (SUCCESS,)

    def cuCtxPopCurrent(self):
        return self._in_context(), self.context_stack().pop()

    def cuModuleLoadData(self, image):
        return self._in_context(), image.decode()

    def cuModuleGetFunction(self, hmod, name):
        found = sources.signatures()[name.decode()].file == hmod
        return self._in_context() if found else CUresult.CUDA_ERROR_NOT_FOUND, name.decode()

    def cuLaunchKernel(
        self, f, x, y, z, threads, block_y, block_z, shared, stream, parameters, extra
    ):
        if not self.context_stack():
            return (CUresult.CUDA_ERROR_INVALID_CONTEXT,)
        sized = 0 < x < 2**31 and 0 < y < 2**16 and 0 < z < 2**16 and block_y == block_z == 1
        if not sized or shared or extra or stream != STREAM:
            return (CUresult.CUDA_ERROR_INVALID_VALUE,)
        self.launches.append(f)
        body, arguments = getattr(self.library, f"run_{f}"), ctypes.c_void_p(parameters)
        seed = len(self.launches) if self._order == ORDERS["shuffled"] else 0
        ctypes.c_bool.in_dll(self.library, "tensor_cores").value = self._tensor_cores
        sound = self.library.run_grid(body, arguments, x, y, z, threads, self._order + seed)
        return (SUCCESS if sound else CUresult.CUDA_ERROR_LAUNCH_FAILED,)


def launcher_for(driver, device):
    return Launcher(CheckedApi("driver", driver), device, str.encode, lambda: STREAM)


@cache
def library():
    """The build that this process uses; test_sanitisers.py asks for another in its children."""
    return build(os.environ.get("IMPASTO_TEST_SANITISER"))


def emulated_kernels(device, order="forward", tuning=None, launches=None, tensor_cores=True):
    driver = EmulatedDriver(library(), order, launches, tensor_cores)
    return CudaKernels(launcher_for(driver, device), tuning)
