"""The emulated kernels under sanitisers, and proof that emulation catches broken kernels."""

import re

import pytest

from impasto import ImpastoError
from impasto.cuda.backend import CudaKernels
from impasto.cuda.sources import headers, programs
from impasto.cuda.tuning import Tuning
from impasto.ops.kernels import SplatKernels
from impasto.ops.selfcheck import failures
from support import emulator
from support.sanitised import conformance_under, run_under
from support.scenes import REFERENCE
from support.second_device import DEVICE, SecondDevice

pytestmark = pytest.mark.exhaustive

CHECK = """
import sys, torch
from impasto.cuda.backend import CudaKernels
from impasto.ops.reference import ReferenceKernels
from impasto.ops.selfcheck import failures
from support.emulator import EmulatedDriver, launcher_for
host = torch.device("cpu")
kernels = CudaKernels(launcher_for(EmulatedDriver(sys.argv[1]), host))
assert failures(kernels, host, ReferenceKernels()) == []
"""


def mutated(file, old, new, sanitiser=None):
    """A header is changed for blend.cu alone, which gets it in place of its #include."""
    text = (programs() | headers())[file]
    assert text.count(old) == 1
    text = text.replace(old, new)
    if file not in programs():
        inline = text.replace("#pragma once", "")
        file, text = "blend.cu", programs()["blend.cu"].replace(f'#include "{file}"', inline)
    return emulator.build(sanitiser, programs() | {file: text})


def caught(library, *orders):
    for order in orders:
        launcher = emulator.launcher_for(emulator.EmulatedDriver(library, order), DEVICE)
        kernels = CudaKernels(launcher, Tuning(segment=64))
        try:
            with SecondDevice():
                if failures(kernels, DEVICE, REFERENCE, [SplatKernels]):
                    return True
        except ImpastoError:  # threads parted ways at a barrier
            return True
    return False


@pytest.mark.parametrize("sanitiser", ["address", "thread"])
def test_conformance_passes_under(sanitiser):
    emulator.build(sanitiser)  # here, since the compiler should not run under the sanitiser
    report = conformance_under(sanitiser, "emulated_shuffled")
    assert re.search(r"\[emulated_shuffled\S* PASSED", report)


def test_the_real_kernels_are_not_caught():
    assert not caught(emulator.library(), *emulator.ORDERS)


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("walk.h", "    __syncthreads();\n", ""),
        ("walk.h", "__syncthreads_and(dark)", "false && dark"),
        ("loss.cu", "values[map];\n    }\n    __syncthreads();", "values[map];\n    }"),
        ("project_backward.cu", "  __syncthreads();\n", ""),
        ("adam.cu", "  __syncthreads();\n", ""),
    ],
)
def test_a_missing_barrier_is_caught_in_fixed_orders_and_in_a_shuffled_one(file, old, new):
    library = mutated(file, old, new)
    assert caught(library, "forward", "reverse") and caught(library, "shuffled")


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("walk.h", "8 * column + 7.5f", "8 * column + 5.5f"),
        ("blend.cu", "pixels.tile]) + 1", "pixels.tile])"),
        ("loss.cu", "[column + tap]", "[column + tap + 1]"),
    ],
)
def test_a_shifted_index_is_caught(file, old, new):
    assert caught(mutated(file, old, new), "forward")


def test_an_index_one_past_the_end_is_caught_by_asan():
    library = mutated(
        "bin.cu", "(i >= count) return;\n  counts", "(i > count) return;\n  counts", "address"
    )
    assert "heap-buffer-overflow" in run_under("address", "-c", CHECK, library).stderr


def test_a_plain_addition_in_place_of_an_atomic_is_caught_by_tsan():
    library = mutated(
        "walk.h",
        "atomicAdd(results + row * kResults + j, columns[j])",
        "results[row * kResults + j] += columns[j]",
        "thread",
    )
    report = run_under("thread", "-c", CHECK, library).stderr
    assert "data race" in report and "walk_backward" in report
