"""What the conformance suite does not ask of a GPU's two ways to run a network."""

import pytest
import torch

from impasto.cuda.backend import CudaKernels
from impasto.cuda.sources import headers, programs
from impasto.cuda.tuning import Tuning
from support import emulator
from support.scenes import REFERENCE, noise

pytestmark = pytest.mark.exhaustive
CPU, FUSED = torch.device("cpu"), Tuning(fused_mlp=True)
WEIGHTS, INPUTS, D_OUTPUTS = [noise(0, 32, 64), noise(1, 64, 32)], *noise(2, 2, 150, 32)


def results(kernels, inputs=INPUTS):
    totals = [torch.zeros_like(matrix) for matrix in WEIGHTS]
    d_inputs = kernels.mlp_backward_add(WEIGHTS, inputs, D_OUTPUTS, totals)
    return [kernels.mlp(WEIGHTS, inputs), d_inputs, *totals]


def are_right(arrays):
    pairs = zip(arrays, results(REFERENCE), strict=True)
    return all(a.dtype == b.dtype and (a - b).norm() < 1e-5 * b.norm() for a, b in pairs)


@pytest.mark.parametrize("fused", [False, True])
def test_the_tuning_chooses_the_way_and_autocast_changes_neither(fused):
    kernels = emulator.emulated_kernels(CPU, launches=(launches := []))
    kernels.tuning = Tuning(fused_mlp=fused)
    with torch.autocast("cpu"):
        arrays = results(kernels)
    assert are_right(arrays)
    assert launches == ["mlp_backward_add", "mlp"] * fused


def test_the_fused_kernels_are_never_given_inputs_that_are_not_aligned():
    kernels, given = emulator.emulated_kernels(CPU, tuning=FUSED), []
    launch = kernels._launch
    kernels._launch = lambda *arguments: (given.extend(arguments), launch(*arguments))
    shifted = torch.empty(INPUTS.numel() + 1)[1:].view_as(INPUTS).copy_(INPUTS)
    assert shifted.data_ptr() % 16 and are_right(results(kernels, shifted))
    assert not any(array.data_ptr() % 16 for array in given if isinstance(array, torch.Tensor))


@pytest.mark.parametrize(
    "line",
    [
        "__syncthreads();  // before gradients replace the activations",
        "mma_m16n8k8(sums.of[half], left.low, right.high);",
    ],
)
def test_the_emulator_catches_the_loss_of(line):
    header = headers()["field/mlp_product.h"].replace("#pragma once", "")
    text = programs()["field/mlp.cu"].replace('#include "field/mlp_product.h"', header)
    assert text.count(line) == 1
    library = emulator.build(programs={"field/mlp.cu": text.replace(line, "")})
    kernels = CudaKernels(emulator.launcher_for(emulator.EmulatedDriver(library), CPU), FUSED)
    assert not are_right(results(kernels))
