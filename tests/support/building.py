"""Builds the CPU kernels in another way than the install did."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]


def checked(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout


def build_kernels(folder, instruction_sets, **settings):
    cmake = Path(sysconfig.get_path("scripts"), "cmake")
    settings["Python_EXECUTABLE"] = sys.executable
    checked(cmake, "-S", ROOT, "-B", folder, *(f"-D{k}={v}" for k, v in settings.items()))
    targets = [f"_{name}" for name in instruction_sets]
    checked(cmake, "--build", folder, f"-j{os.cpu_count()}", "--target", *targets)
