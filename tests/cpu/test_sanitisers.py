"""Reruns conformance on kernels built under ASan and UBSan."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nanobind
import pytest

from support.sanitised import INSTRUCTION_SETS, ROOT, conformance_under

BUILD = ROOT / "build" / "sanitised"


@pytest.mark.exhaustive
def test_conformance_passes_under_asan_and_ubsan():
    cmake = Path(sys.executable).with_name("cmake")
    settings = [f"-DPython_EXECUTABLE={sys.executable}", f"-Dnanobind_DIR={nanobind.cmake_dir()}"]
    subprocess.check_call([cmake, "-S", ROOT, "-B", BUILD, "-DIMPASTO_SANITIZE=ON", *settings])
    targets = [f"_{name}" for name in INSTRUCTION_SETS]
    subprocess.check_call([cmake, "--build", BUILD, f"-j{os.cpu_count()}", "--target", *targets])
    report = conformance_under(
        "address", "not emulated and not gpu", IMPASTO_TEST_MODULES=str(BUILD)
    )
    assert all(re.search(rf"\[{name}\S* PASSED", report) for name in INSTRUCTION_SETS)
