"""Reruns conformance on kernels built under ASan and UBSan, with a portable 16-lane module."""

import os
import re
import subprocess
import sys
from pathlib import Path

import nanobind
import pytest

from support.sanitised import ROOT, conformance_under

BUILD = ROOT / "build" / "sanitised"


@pytest.mark.exhaustive
def test_conformance_passes_under_asan_and_ubsan():
    cmake = Path(sys.executable).with_name("cmake")
    settings = [f"-DPython_EXECUTABLE={sys.executable}", f"-Dnanobind_DIR={nanobind.cmake_dir()}"]
    subprocess.check_call([cmake, "-S", ROOT, "-B", BUILD, "-DIMPASTO_SANITIZE=ON", *settings])
    subprocess.check_call([cmake, "--build", BUILD, "--parallel", str(os.cpu_count())])
    report = conformance_under(
        "address", "not emulated and not gpu", IMPASTO_TEST_MODULES=str(BUILD)
    )
    assert re.search(r"\[portable16\S* PASSED", report)
