"""A Python with only what a borrowed GPU machine has, made of links to this one's packages."""

import importlib.metadata
import os
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[3]
PACKAGES = "pip", "torch", "numpy", "scipy", "pillow", "rich", "safetensors", "cmake", "psutil"
WITH_CUDA_TORCH = "cuda-bindings", "nvidia-cuda-nvrtc"
BUILDER = "scikit-build-core"  # which .venv lacks, as pip builds in isolation there

# CMake puts this before each compiler's command.
_REUSING = """#!/bin/sh
for word; do [ "$last" = -o ] && object=$word; last=$word; done
cp "$(dirname "$0")/${object#CMakeFiles/}" "$object" 2>/dev/null || exec "$@"
"""


def make_python(folder):
    venv.create(folder, symlinks=True)
    site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    for package in _with_dependencies([*PACKAGES, *WITH_CUDA_TORCH]).values():
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            if not (site / name).exists():
                (site / name).symlink_to(package.locate_file(name))
    python = folder / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-compile", BUILDER], check=True)
    return python


def reusing_objects(folder):
    """Variables that give CMake the objects that `make` compiled, in place of a minute's work."""
    for target in (ROOT / "build").glob("cp311-abi3-*/CMakeFiles/*.dir"):
        shutil.copytree(target, folder / target.name)
    folder.mkdir(exist_ok=True)
    (launcher := folder / "launcher").write_text(_REUSING)
    launcher.chmod(0o755)
    return {"CMAKE_CXX_COMPILER_LAUNCHER": os.fspath(launcher)}


def _with_dependencies(names, found=None):
    found = {} if found is None else found
    for package in map(importlib.metadata.distribution, names):
        if found.setdefault(package.name, package) is package:
            needs = map(Requirement, package.requires or ())
            wanted = [n.name for n in needs if not n.marker or n.marker.evaluate({"extra": ""})]
            _with_dependencies(wanted, found)
    return found
