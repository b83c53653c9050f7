"""The solver's invariants, on a scene small enough for dense matrices in float64."""

from dataclasses import replace
from functools import cache

import pytest
import torch

from impasto.core.view import View
from impasto.ops.backend import kernels_for
from impasto.splat.config import LmConfig
from impasto.splat.lm.iteration import Damping, iterate, line_search, merged_step
from impasto.splat.lm.method import photometric_figures
from impasto.splat.lm.objective import Objective
from impasto.splat.lm.problem import CorrectedView, Problem
from impasto.splat.lm.vectors import conjugate_gradients, joined, parted
from impasto.splat.render.renderer import Renderer
from support.scenes import (
    BACKGROUND,
    REFERENCE,
    doubled,
    lens_for,
    noise,
    noise_like,
    random_gaussians,
    render,
)

SQUARES = Objective(delta=10.0, ssim_weight=0.0)
LENSES = [lens_for(14, 12, 1, eye=eye) for eye in ((1, -0.8, -3), (-2, 0.5, -2), (0, 2, 2.5))]
PHOTOS = range(len(LENSES))


def finished(work):
    try:
        while True:
            next(work)
    except StopIteration as stop:
        return stop.value


def small_scene():
    gaussians = random_gaussians(6, degree=1, size=-1.2)
    gaussians.means.mul_(0.4), gaussians.sh.mul_(0.3), gaussians.opacity_logits.clamp_(-1, 2)
    return gaussians


@cache
def photo_of(raster, seed):
    """Near enough to the scene that fitting it drives no colour below zero."""
    colour = render(REFERENCE, small_scene(), raster).colour
    return (colour + 0.05 + 0.05 * noise(seed, 3, 12, 14)).clamp(0, 1)


def problem_of(gaussians, kernels=REFERENCE, objective=SQUARES, cache_bytes=10**9, mask=None):
    def corrected(photo):
        raster, pixels = LENSES[photo], (255 * photo_of(LENSES[photo], photo)).byte()
        return CorrectedView(raster, View("", raster.camera, pixels, mask), BACKGROUND)

    return Problem(Renderer(kernels, 0.2), gaussians, corrected, objective, cache_bytes)


def colours(vector, like):
    gaussians = parted(vector, like)
    return torch.cat([render(REFERENCE, gaussians, raster).colour.flatten() for raster in LENSES])


@pytest.fixture(scope="module")
def dense():
    """The scene, its Jacobian by central differences, and its errors."""
    gaussians = doubled(small_scene())
    here, corrected = joined(gaussians), problem_of(gaussians).view
    nudges = 1e-7 * torch.eye(len(here)).double()
    columns = [colours(here + v, gaussians) - colours(here - v, gaussians) for v in nudges]
    photos = torch.cat([corrected(photo).view.over(BACKGROUND).flatten() for photo in PHOTOS])
    return gaussians, torch.stack(columns, dim=1) / 2e-7, colours(here, gaussians) - photos


def test_the_forward_product_equals_central_differences(dense):
    gaussians, jacobian, _ = dense
    changes, found = noise_like(gaussians), []
    for raster in LENSES:
        rows, splats = REFERENCE.project(gaussians, raster)
        nudges = REFERENCE.project_tangent(gaussians, raster, rows, changes)
        tiles = REFERENCE.bin_tiles(splats, 14, 0, 12)
        found.append(REFERENCE.blend_tangent(splats, tiles, BACKGROUND, nudges).flatten())
    torch.testing.assert_close(torch.cat(found), jacobian @ joined(changes), rtol=0, atol=1e-6)


@pytest.mark.parametrize("native", [False, True])
def test_the_gradient_the_diagonal_and_the_product_are_the_dense_ones(dense, native):
    gaussians, jacobian, errors = dense
    problem = problem_of(small_scene(), kernels_for()) if native else problem_of(gaussians)
    gradient, diagonal, product = finished(problem.linearised(PHOTOS))
    hessian, vector = jacobian.T @ jacobian, noise(0, len(gradient)).to(gradient)
    for ours, right in (
        (gradient, jacobian.T @ errors),
        (diagonal, hessian.diagonal()),
        (finished(product(vector)), hessian @ vector.double()),
    ):
        torch.testing.assert_close(ours.double(), right, rtol=1e-3, atol=1e-4 if native else 1e-6)


def test_conjugate_gradients_reach_the_dense_solve(dense):
    gaussians, jacobian, errors = dense
    settings = LmConfig(solver_steps=200, tolerance=1e-9, floor=0.0)
    step = finished(merged_step(problem_of(gaussians), [PHOTOS], settings, 0.5, lambda: 1e9))
    hessian = jacobian.T @ jacobian
    damped = hessian + torch.diag(0.5 * hessian.diagonal() + 1e-12)
    right = torch.linalg.solve(damped, -jacobian.T @ errors)
    torch.testing.assert_close(step, right, rtol=1e-3, atol=1e-4)


def test_for_colours_alone_one_step_is_the_optimum_and_its_gain_is_one(dense):
    gaussians, jacobian, errors = dense
    problem = problem_of(gaussians)
    gradient, diagonal, product = finished(problem.linearised(PHOTOS))
    free = torch.zeros_like(gradient)
    parted(free, gaussians).sh[:, 0] = 1

    def restricted(vector):
        return free * (yield from product(vector))

    solving = conjugate_gradients(
        restricted, -free * gradient, diagonal + 1e-9, lambda n: n < 50, 1e-9
    )
    step = finished(solving)
    best = torch.linalg.lstsq(jacobian[:, free > 0], -errors[:, None]).solution[:, 0]
    torch.testing.assert_close(step[free > 0], best, rtol=1e-4, atol=1e-6)
    outcome = finished(line_search(problem, step, PHOTOS, lambda _: None))
    assert outcome.gain == pytest.approx(1, abs=1e-6)
    assert torch.equal(outcome.parameters, joined(gaussians) + step)


def test_a_rejected_step_leaves_every_bit():
    gaussians = small_scene()
    before, problem = joined(gaussians), problem_of(gaussians, kernels_for())

    def ruin(vector):
        parted(vector, gaussians).sh.add_(5)

    outcome = finished(iterate(problem, PHOTOS, LmConfig(), 1.0, ruin, lambda: 1e9))
    assert outcome.parameters is None
    assert joined(gaussians).numpy().tobytes() == before.numpy().tobytes()
    assert Damping(1.0).after(outcome.gain, (0.1, 100)).after(0, (0.1, 100)) == (8.0, 8.0)
    assert Damping(6.0, 8.0).after(1.0, (0.1, 100)) == (2.0, 2.0)


def test_merging_equal_batches_gives_their_common_step():
    problem = problem_of(small_scene(), kernels_for())
    once, thrice = (
        finished(merged_step(problem, [PHOTOS] * n, LmConfig(), 1.0, lambda: 1e9)) for n in (1, 3)
    )
    assert once.any()
    torch.testing.assert_close(once, thrice)


def test_the_cache_saves_projections_and_changes_nothing(monkeypatch):
    kernels, steps, calls = kernels_for(), [], []
    project = kernels.project
    monkeypatch.setattr(kernels, "project", lambda *given: calls.append(1) or project(*given))
    for room, projections in ((10**9, 3), (3000, 3 + 2 * 2), (0, 3 + 2 * 3)):
        calls.clear()
        problem = problem_of(small_scene(), kernels, Objective(0.1, 0.01), room)
        settings = LmConfig(solver_steps=2, tolerance=0)
        steps.append(finished(merged_step(problem, [PHOTOS], settings, 1.0, lambda: 1e9)))
        assert len(calls) == projections
    assert torch.equal(steps[0], steps[1]) and torch.equal(steps[0], steps[2])


def test_what_is_masked_out_has_no_say():
    mask = torch.ones(12, 14, dtype=torch.bool)
    mask[:, :7] = False
    problem = problem_of(small_scene(), kernels_for(), Objective(0.1, 0.01), mask=mask)

    def defaced(photo):
        corrected = problem.view(photo)
        return corrected._replace(view=replace(corrected.view, pixels=corrected.view.pixels * mask))

    first, second = (
        finished(iterate(p, PHOTOS, LmConfig(), 1.0, lambda _: None, lambda: 1e9)).parameters
        for p in (problem, replace(problem, view=defaced))
    )
    assert torch.equal(first, second)


def test_the_objectives_gradient_is_that_of_its_cost():
    image, target, change = (noise(seed, 3, 20, 20).double().sigmoid() for seed in range(3))
    objective = Objective(delta=0.2, ssim_weight=0.3)
    above, below = (objective.misfit(REFERENCE, image + h * change, target) for h in (1e-6, -1e-6))
    slope = (objective.misfit(REFERENCE, image, target).gradient * change).sum()
    assert ((above.cost - below.cost) / 2e-6).item() == pytest.approx(slope.item(), rel=1e-5)


def test_it_logs_the_figures_that_adam_would():
    kernels, (image, target) = kernels_for(), noise(0, 2, 3, 20, 20).sigmoid()
    loss, error = kernels.photometric_loss(image, target, 0.2).figures.tolist()
    figures = photometric_figures(
        image, target, Objective(0.1, 0.01).misfit(kernels, image, target), 0.2
    )
    assert figures.tolist() == pytest.approx([loss, error], rel=1e-5)
