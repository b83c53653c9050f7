"""Reruns conformance on kernels built under ASan and UBSan."""

import re

import pytest

from support.building import build_kernels
from support.sanitised import INSTRUCTION_SETS, ROOT, conformance_under

BUILD = ROOT / "build" / "sanitised"


@pytest.mark.exhaustive
def test_conformance_passes_under_asan_and_ubsan():
    build_kernels(BUILD, INSTRUCTION_SETS, IMPASTO_SANITIZE="ON")
    report = conformance_under(
        "address", "not emulated and not gpu", IMPASTO_TEST_MODULES=str(BUILD)
    )
    assert all(re.search(rf"\[{name}\S* PASSED", report) for name in INSTRUCTION_SETS)
