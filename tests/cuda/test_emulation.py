"""The emulated kernels under sanitisers, and proof that emulation catches broken kernels."""

import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from impasto import ImpastoError
from impasto.cuda.backend import CudaKernels
from impasto.cuda.sources import headers, programs
from impasto.cuda.tuning import Tuning
from impasto.ops.checks.selfcheck import failures
from impasto.ops.interfaces import SplatKernels
from support import emulator
from support.device.second_device import DEVICE, SecondDevice
from support.sanitised import conformance_under, run_under
from support.scenes import REFERENCE

pytestmark = pytest.mark.exhaustive

CHECK = """
import sys, torch
from impasto.cuda.backend import CudaKernels
from impasto.ops.reference import ReferenceKernels
from impasto.ops.checks.selfcheck import failures
from support.emulator import EmulatedDriver, launcher_for
host = torch.device("cpu")
kernels = CudaKernels(launcher_for(EmulatedDriver(*sys.argv[1:]), host))
assert failures(kernels, host, ReferenceKernels()) == []
"""


def mutated(file, old, new, sanitiser=None):
    """A changed header goes in place of each #include, or the linker could take the original."""
    texts = programs() | headers()
    assert texts[file].count(old) == 1
    texts[file] = texts[file].replace(old, new)
    for header in () if file in programs() else ("splat/walk_backward.h", "splat/walk.h"):
        inline = texts[header].replace("#pragma once", "")
        texts = {name: text.replace(f'#include "{header}"', inline) for name, text in texts.items()}
    return emulator.build(sanitiser, {name: texts[name] for name in programs()})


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
        ("splat/walk.h", "__syncthreads_and(transmittance == 0.f)", "false"),
        ("splat/walk_backward.h", "found[i];\n    __syncwarp();", "found[i];"),
        ("splat/loss.cu", "    });\n    __syncthreads();", "    });"),
        ("splat/project_backward.cu", "  __syncthreads();\n  return d_pose", "  return d_pose"),
        ("splat/project_backward.cu", "  __syncthreads();\n  add_columns", "  add_columns"),
        ("splat/adam.cu", "  __syncthreads();\n  const int64 i", "  const int64 i"),
    ],
)
def test_a_missing_barrier_is_caught_in_fixed_orders_and_in_a_shuffled_one(file, old, new):
    library = mutated(file, old, new)
    assert caught(library, "forward", "reverse") and caught(library, "shuffled")


def test_a_missing_barrier_before_indices_are_read_is_caught():
    """In a process of its own, since a poisoned index may crash it."""
    library = mutated("splat/walk.h", "    __syncthreads();\n", "")
    command = [sys.executable, "-c", CHECK, library, "shuffled"]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True)
    assert done.returncode == -signal.SIGSEGV or "AssertionError" in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("splat/walk.h", "8 * column + 7.5f", "8 * column + 5.5f"),
        ("splat/blend.cu", "pixel.tile]) + 1", "pixel.tile])"),
        ("splat/loss.cu", "[row][first + i + tap]", "[row][first + i + tap + 1]"),
    ],
)
def test_a_shifted_index_is_caught(file, old, new):
    assert caught(mutated(file, old, new), "forward")


def test_an_index_one_past_the_end_is_caught_by_asan():
    library = mutated(
        "splat/bin.cu", "(i >= count) return;\n  counts", "(i > count) return;\n  counts", "address"
    )
    assert "heap-buffer-overflow" in run_under("address", "-c", CHECK, library).stderr


def test_a_plain_addition_in_place_of_an_atomic_is_caught_by_tsan():
    library = mutated(
        "splat/walk_backward.h",
        "atomicAdd(d_splats + int64(splat) * kSplatGradientWidth + column, sum)",
        "d_splats[int64(splat) * kSplatGradientWidth + column] += sum",
        "thread",
    )
    report = run_under("thread", "-c", CHECK, library).stderr
    assert "data race" in report and "add_over_rows" in report
