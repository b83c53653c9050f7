"""Reruns conformance on kernels built as for Windows: by Clang, with threads of their own."""

import os
import sys

import pytest

from support.building import ROOT, build_kernels, checked
from support.sanitised import CONFORMANCE, INSTRUCTION_SETS

BUILD = ROOT / "build" / "clang"


@pytest.mark.exhaustive
def test_conformance_passes_when_clang_builds_the_kernels():
    settings = {"CMAKE_CXX_COMPILER": "clang++", "CMAKE_CXX_FLAGS": "-O1"}
    build_kernels(BUILD, [name := INSTRUCTION_SETS[1]], IMPASTO_OPENMP="OFF", **settings)
    tests = CONFORMANCE, ROOT / "tests" / "cpu" / "test_modules.py"
    report = checked(
        *(sys.executable, "-m", "pytest", "-v", *tests, "-k", name),
        env=os.environ | {"IMPASTO_TEST_MODULES": str(BUILD)},
    )
    assert f"any_number_of_threads[{name}] PASSED" in report
