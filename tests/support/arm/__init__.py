"""The kernels as a Mac has them, with NEON and their own threads, in an Arm Python under qemu.

torch would take minutes to load there. So the tests stay in this process, and `ArmModule` passes
each call on to `server.py`.
"""

import functools
import operator
import os
import pickle
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock

from support.arm.server import Handle, arrays_in
from support.building import ROOT, build_kernels, checked

BUILD = ROOT / "build" / "arm"
SYSTEM = BUILD / "system"
COMPILER, QEMU = "aarch64-linux-gnu-g++", "qemu-aarch64"
PYTHON = "python3.11"  # Debian 12's
PACKAGES = [
    *(f"{PYTHON}-minimal", f"lib{PYTHON}-minimal", f"lib{PYTHON}-stdlib", f"lib{PYTHON}-dev"),
    *("libexpat1", "libffi8", "zlib1g"),
]


def _fetch_python():
    """Into the build folder. apt keeps its lists there too, so the machine is left as it was."""
    apt, staged = BUILD / "apt", BUILD / "staged"
    (apt / "lists" / "partial").mkdir(parents=True, exist_ok=True)
    (apt / "status").touch()
    settings = {"APT::Architecture": "arm64", "APT::Architectures::": "arm64"}
    settings |= {"Dir::State": apt, "Dir::State::status": apt / "status", "Dir::Cache": apt}
    apt_get = ["apt-get", "-q", *(f"-o{name}={value}" for name, value in settings.items())]
    checked(*apt_get, "update")
    checked(*apt_get, "download", *PACKAGES, cwd=apt)
    for package in apt.glob("*.deb"):
        checked("dpkg-deb", "--extract", package, staged)
    checked(
        *(sys.executable, "-m", "pip", "install", "--target", staged / "packages", "--no-compile"),
        *("--platform", "manylinux_2_28_aarch64", "--python-version", PYTHON[6:]),
        *("--only-binary", ":all:", "numpy", "nanobind-backend"),
    )
    staged.rename(SYSTEM)


def _compile():
    include = SYSTEM / "usr" / "include"
    settings = {
        "CMAKE_SYSTEM_NAME": "Linux",
        "CMAKE_SYSTEM_PROCESSOR": "aarch64",
        "CMAKE_CXX_COMPILER": COMPILER,
        "CMAKE_CXX_FLAGS": f"-O1 -Werror -isystem {include / PYTHON} -idirafter {include}",
        "CMAKE_CROSSCOMPILING_EMULATOR": "env",  # lets CMake ask this machine's Python
        "Python_INCLUDE_DIR": include / PYTHON,
        "IMPASTO_OPENMP": "OFF",
    }
    build_kernels(BUILD / "kernels", ["baseline"], **settings)


@dataclass
class _Tiles:
    handle: Handle
    width: int
    top: int
    bottom: int


class _Pickler(pickle.Pickler):
    def reducer_override(self, value):
        if isinstance(value, tuple):  # a named one, whose class the server lacks
            return tuple, (list(value),)
        if isinstance(value, np.ndarray) and not value.flags.c_contiguous:  # and it must stay so
            return operator.getitem, (np.stack([value, value], axis=-1).copy(), (..., 0))
        return NotImplemented


class ArmModule:
    def __init__(self):
        missing = [name for name in (COMPILER, QEMU) if shutil.which(name) is None]
        assert not missing, f"No {missing}: apt install g++-aarch64-linux-gnu qemu-user"
        with FileLock(BUILD.with_suffix(".lock")):  # two test processes may get here together
            if not SYSTEM.exists():
                _fetch_python()
            _compile()
        libraries = (SYSTEM / each / "aarch64-linux-gnu" for each in ("lib", "usr/lib"))
        self._server = subprocess.Popen(
            [
                *(shutil.which(QEMU), "-L", "/usr/aarch64-linux-gnu"),
                *("-E", f"LD_LIBRARY_PATH={os.pathsep.join(map(str, libraries))}"),
                *(SYSTEM / "usr" / "bin" / PYTHON, "-P", Path(__file__).with_name("server.py")),
            ],
            env={"PYTHONPATH": f"{SYSTEM / 'packages'}{os.pathsep}{BUILD / 'kernels'}"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.__name__, machine, self.lanes = pickle.load(self._server.stdout)
        assert machine == "aarch64"

    def __getattr__(self, kernel):
        return functools.partial(self._call, kernel)

    def _call(self, kernel, *arguments):
        sent = [each.handle if isinstance(each, _Tiles) else each for each in arguments]
        _Pickler(self._server.stdin).dump((kernel, sent))
        self._server.stdin.flush()
        result, changed = pickle.load(self._server.stdout)
        if isinstance(result, Exception):
            raise result
        for array, values in zip(arrays_in(sent), changed, strict=True):
            if values is not None:
                np.copyto(array, values)
        return _Tiles(**result) if isinstance(result, dict) else result


arm_module = functools.cache(ArmModule)
