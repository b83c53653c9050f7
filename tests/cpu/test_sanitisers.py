"""Reruns conformance on kernels built under ASan and UBSan, with a portable 16-lane module."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import nanobind
import pytest

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build" / "sanitised"


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, (done.stdout + done.stderr)[-6000:]
    return done.stdout


@pytest.mark.exhaustive
def test_conformance_passes_under_asan_and_ubsan():
    cmake = Path(sys.executable).with_name("cmake")
    settings = [f"-DPython_EXECUTABLE={sys.executable}", f"-Dnanobind_DIR={nanobind.cmake_dir()}"]
    output_of(cmake, "-S", ROOT, "-B", BUILD, "-DIMPASTO_SANITIZE=ON", *settings)
    output_of(cmake, "--build", BUILD, "--parallel", str(os.cpu_count()))

    # Python is not built with ASan, so its runtime must load first, and libstdc++ for exceptions.
    compiler = shlex.split(os.environ.get("CXX", "c++"))
    libraries = ("libasan.so", "libstdc++.so")
    preload = [output_of(*compiler, f"-print-file-name={name}").strip() for name in libraries]
    environment = os.environ | {
        "LD_PRELOAD": " ".join(preload),
        "ASAN_OPTIONS": "detect_leaks=0",
        "IMPASTO_TEST_MODULES": str(BUILD),
    }
    suite = ROOT / "tests" / "ops" / "conformance"
    report = output_of(
        sys.executable, "-m", "pytest", "-v", "--capture=sys", suite, env=environment
    )
    assert re.search(r"\[portable16\S* PASSED", report)
    assert "SKIPPED" not in report
