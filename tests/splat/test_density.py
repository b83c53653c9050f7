import math

import pytest
import torch

from impasto.core.gaussians import Gaussians, take_rows
from impasto.core.splats import Projected
from impasto.splat.optimizer import SparseGradients
from impasto.splat.strategies import DENSITY_CONTROLS, ClassicStrategy, McmcStrategy
from impasto.splat.strategies.base import shared_opacity
from impasto.splat.strategies.mcmc import OPACITY_PENALTY, SCALE_PENALTY, copy_shrinkage
from impasto.splat.table import GaussianTable
from support.scenes import lens_for, noise, random_gaussians


def table_of(count, dead=0):
    gaussians = random_gaussians(count)
    gaussians.opacity_logits.clamp_(min=-1)[:dead] = -9
    return GaussianTable.of(gaussians)


def pull_at(control, pulls):
    d_splats = torch.zeros(len(pulls), 12)
    d_splats[:, 10], d_splats[:, 5] = pulls, 1  # too opaque, so that a split would help
    control.observe(
        lens_for().camera, Projected(torch.arange(len(pulls)), torch.ones(len(pulls), 10)), d_splats
    )


@pytest.mark.parametrize("kind", DENSITY_CONTROLS.values())
@pytest.mark.parametrize(("target", "expected"), [(110, 110), (500, 130), (100, 100)])
def test_refining_replaces_the_dead_and_grows_within_both_limits(kind, target, expected):
    table = table_of(100, dead=20)
    control = kind(table, 0, 3.0)
    pull_at(control, torch.ones(100))
    control.refine(1, target, 0.3)
    assert len(table) == len(table.ids.unique()) == expected
    assert table.ids.min() >= 20
    assert all(array.isfinite().all() for array in table.gaussians)


@pytest.mark.parametrize("kind", DENSITY_CONTROLS.values())
@pytest.mark.parametrize("count", [0, 4])
def test_refining_survives_having_nothing_alive(kind, count):
    table = table_of(count, dead=count)
    kind(table, 0, 3.0).refine(1, 10, 0.3)
    assert len(table) == 0


def test_classic_splits_the_pulled_gaussian_along_its_longest_axis():
    table = table_of(10)
    table.gaussians.log_scales[6] = torch.tensor([0.1, 2.0, 0.3]).log()
    table.gaussians.quats[6] = torch.tensor([1.0, 1, 0, 0])  # turns y to z
    centre, control = table.gaussians.means[6].clone(), ClassicStrategy(table, 0, 3.0)
    pull_at(control, torch.eye(10)[6])
    control.refine(1, 13, 1.0)

    assert sorted(table.ids.tolist()) == [0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 11]
    halves = take_rows(table.gaussians, table.ids >= 10)
    torch.testing.assert_close(halves.means.mean(dim=0), centre)
    assert (halves.means[0] - centre).abs().tolist() == pytest.approx([0, 0, 1.8], abs=1e-5)
    assert halves.log_scales[0].exp().tolist() == pytest.approx([0.085, 1.1, 0.255])


def test_classic_chooses_the_same_gaussians_in_any_row_order():
    survivors = []
    for order in (torch.arange(200), torch.arange(200).flip(0)):
        table = table_of(200)
        table.reindex(order)
        control = ClassicStrategy(table, 5, 3.0)
        pull_at(control, noise(0, 200).abs()[order])
        control.refine(7, 240, 0.3)
        survivors.append(set(table.ids.tolist()))
    assert survivors[0] == survivors[1]


@pytest.mark.parametrize("copies", [1, 2, 7, 51])
@pytest.mark.parametrize("opacity", [0.02, 0.5, 0.999])
def test_mcmc_copies_keep_the_opacity_at_the_centre_and_along_a_line(opacity, copies):
    whole, count = torch.tensor([opacity], dtype=torch.float64), torch.tensor([copies])
    shared, scale = shared_opacity(whole, copies), copy_shrinkage(whole, count)
    x = torch.linspace(-12, 12, 20_001, dtype=torch.float64)
    stacked = 1 - (1 - shared * torch.exp(-((x / scale) ** 2) / 2)) ** copies
    assert stacked.max().item() == pytest.approx(opacity)
    assert torch.trapezoid(stacked, x).item() == pytest.approx(opacity * math.sqrt(2 * math.pi))


def test_mcmc_noise_moves_only_faint_gaussians_and_along_their_shape():
    table = table_of(400, dead=200)
    table.gaussians.quats[:] = torch.tensor([1.0, 0, 0, 0])
    table.gaussians.log_scales[:] = torch.tensor([0.03, 0.003, 0.003]).log()
    before = table.gaussians.means.clone()
    McmcStrategy(table, 0, 3.0).after_step(1, 1e-3)
    moves = table.gaussians.means - before
    assert not moves[200:].any()
    assert (moves[:200, 0].std() / moves[:200, 1].std()).item() == pytest.approx(100, rel=0.2)


def test_mcmc_penalties_are_the_gradients_of_mean_opacity_and_scale():
    table, rows = table_of(10), torch.tensor([2, 5])
    update = SparseGradients(
        rows, Gaussians(*map(torch.zeros_like, take_rows(table.gaussians, rows)))
    )
    McmcStrategy(table, 0, 2.0).penalise(update)
    logits, logs = (table.attributes[n].requires_grad_() for n in ("opacity_logits", "log_scales"))
    (OPACITY_PENALTY * logits.sigmoid().mean() + SCALE_PENALTY * logs.exp().mean() / 2).backward()
    torch.testing.assert_close(update.gradients.opacity_logits / logits.grad[rows], torch.ones(2))
    torch.testing.assert_close(update.gradients.log_scales / logs.grad[rows], torch.ones(2, 3))
