"""Reruns tests in a child process that has a sanitiser's runtime loaded."""

import os
import platform
import subprocess
import sys

from impasto.cpu.modules import runnable_instruction_sets
from support.building import ROOT
from support.emulator import COMPILER

CONFORMANCE = ROOT / "tests" / "ops" / "conformance"
# Each takes a minute to build, so there are two: one of 16 lanes, and the widest of the others.
_WIDE = "avx512" if "avx512" in runnable_instruction_sets() else "portable16"
INSTRUCTION_SETS = [_WIDE, next(name for name in runnable_instruction_sets() if name != _WIDE)]
_RUNTIMES = {"address": "libasan.so", "thread": "libtsan.so"}


def run_under(sanitiser, *arguments, **variables):
    """Python is not built with it, so its runtime must load first, and libstdc++ for exceptions."""
    preload = [
        subprocess.check_output([*COMPILER, f"-print-file-name={name}"], text=True).strip()
        for name in (_RUNTIMES[sanitiser], "libstdc++.so")
    ]
    environment = os.environ | variables | {
        "ASAN_OPTIONS": "detect_leaks=0",
        "TSAN_OPTIONS": "halt_on_error=1",
        "IMPASTO_TEST_SANITISER": sanitiser,
    }  # fmt: skip
    command = ["env", f"LD_PRELOAD={' '.join(preload)}", sys.executable, *arguments]
    if sanitiser == "thread":
        # TSan cannot see how OpenMP orders torch's threads, nor live with every randomised layout.
        environment |= {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        command = ["setarch", platform.machine(), "-R", *command]
    return subprocess.run(
        command, env=environment, cwd=ROOT / "tests", text=True, capture_output=True
    )


def conformance_under(sanitiser, backends, **variables):
    """Returns pytest's report, in which every test that `backends` selects has passed."""
    words = ["-m", "pytest", "-v", "--capture=sys", CONFORMANCE, "-k", backends]
    done = run_under(sanitiser, *words, **variables)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    assert "SKIPPED" not in done.stdout
    return done.stdout
