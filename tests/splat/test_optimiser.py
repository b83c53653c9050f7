from dataclasses import replace

import pytest
import torch

from impasto.ops import autograd
from impasto.ops.backend import kernels_for
from impasto.splat.config import Recipe
from impasto.splat.optimizer import SparseAdam, SparseGradients, mean_over_views
from impasto.splat.row_union import RowUnion
from impasto.splat.table import GaussianTable
from support.scenes import lens_for, noise, random_gaussians

KERNELS = kernels_for()
LENSES = [lens_for(), lens_for(eye=(0.5, 0.0, 1.0))]


def gradients_for(gaussians, raster):
    rows = KERNELS.project(gaussians, raster).rows
    gradients, _ = KERNELS.project_backward(gaussians, raster, rows, noise(0, len(rows), 12))
    return SparseGradients(rows, gradients)


def test_a_batch_has_the_gradient_of_the_mean_loss():
    gaussians = random_gaussians(200)
    parts = [gradients_for(gaussians, raster) for raster in LENSES]
    union = RowUnion(200, torch.device("cpu"))
    for part in parts:
        union.add(part.rows)
    rows, gradients = mean_over_views(parts, union)
    assert max(len(part.rows) for part in parts) < len(rows) < 200

    for array in gaussians:
        array.requires_grad_()
    for raster in LENSES:
        splats = autograd.project(KERNELS, gaussians, raster).splats
        ((splats * noise(0, len(splats), 12)[:, :10]).sum() / 2).backward()
    for gradient, array in zip(gradients, gaussians, strict=True):
        torch.testing.assert_close(gradient, array.grad[rows])


def test_the_shortcut_takes_the_same_step_as_the_stages():
    gaussians = random_gaussians(200)
    staged, fused = GaussianTable.of(gaussians), GaussianTable.of(gaussians)
    update = gradients_for(gaussians, LENSES[0])
    SparseAdam(KERNELS, staged, Recipe(), 3.0, 1).step(update, 0.3, 3)
    SparseAdam(KERNELS, fused, Recipe(), 3.0, 1).step_from_splats(
        LENSES[0], update.rows, noise(0, len(update.rows), 12), 0.3
    )
    assert not torch.equal(staged.gaussians.means, gaussians.means)
    torch.testing.assert_close(fused.tensors(), staged.tensors())


def test_cooling_takes_every_rate_linearly_to_zero():
    steady, table = (
        Recipe(final_mean_rate=1, final_other_rates=1),
        GaussianTable.of(random_gaussians(1)),
    )
    optimizer = SparseAdam(KERNELS, table, replace(steady, cooling=0.4), 3.0, 1)
    for progress, share in (0.1, 1), (0.6, 1), (0.9, 0.25), (1, 0):
        assert optimizer.mean_rate(progress) == pytest.approx(share * 3 * steady.mean_rate)
        assert optimizer.turn_rate(progress) == pytest.approx(share * steady.quat_rate)
