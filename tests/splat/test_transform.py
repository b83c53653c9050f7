from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from impasto import Camera, RenderOptions
from impasto.ops.backend import kernels_for
from impasto.splat.pruning.importance import ImportanceEstimator
from impasto.splat.render.renderer import Renderer
from impasto.splat.scene import SplatScene
from impasto.splat.transform import transformed
from support.scenes import random_gaussians

UP = np.array([0.0, -1, 0])
CAMERAS = [Camera.looking_at((x, 1, -4), (0, 0, 0), UP, 60, 64, 48) for x in (-1, 0, 1)]
ESTIMATOR = ImportanceEstimator(Renderer(kernels_for(), 0.01), CAMERAS)


def render(gaussians, camera=CAMERAS[0]):
    return SplatScene(gaussians, kernels_for(), 0.01, UP).render(camera, RenderOptions((0.5,) * 3))


@pytest.mark.parametrize("mirror", [1, -1])
def test_a_moved_scene_looks_the_same_from_the_moved_camera(mirror):
    gaussians, shift = random_gaussians(200), np.array([3.0, -2, 7])
    turn = Rotation.from_rotvec([0.4, -1.3, 2]).as_matrix() * [1, 1, mirror]
    camera = CAMERAS[0]
    camera = replace(camera, camera_from_world=camera.camera_from_world * [1, 1, 1, 2.5])
    moved, camera = transformed(gaussians, turn, shift, 2.5), camera.moved(turn, shift)
    expected = render(gaussians).colour
    assert (render(moved, camera).colour - expected).abs().mean() < 1e-5
    assert (render(moved._replace(sh=gaussians.sh), camera).colour - expected).abs().mean() > 1e-2


def test_importance_adds_up_to_what_is_covered():
    gaussians = random_gaussians(200)
    covered = sum(render(gaussians, camera).alpha.sum() for camera in CAMERAS)
    assert ESTIMATOR.importance(gaussians).sum() == pytest.approx(covered.item(), rel=1e-3)


def test_the_cost_of_removal_is_the_change_in_the_pictures():
    gaussians = random_gaussians(40)
    estimate = replace(ESTIMATOR, cameras=CAMERAS[:1] * 400).importance_and_cost(gaussians)[1] / 400
    for row in estimate.topk(5).indices:
        without = gaussians._replace(
            opacity_logits=gaussians.opacity_logits.index_fill(0, row, -30)
        )
        after, before = render(without), render(gaussians)
        change = (
            torch.dist(after.colour, before.colour) ** 2
            + torch.dist(after.alpha, before.alpha) ** 2
        )
        assert estimate[row] == pytest.approx(change.item(), rel=0.25)


@pytest.mark.parametrize("degree", [0, 1])
def test_dropped_sh_leave_the_colours_that_they_showed(degree):
    gaussians = random_gaussians(200)
    lowered = ESTIMATOR.usage(gaussians).lowered(gaussians, degree)
    cut = gaussians._replace(sh=gaussians.sh[:, : (degree + 1) ** 2].contiguous())
    ours, plain = (
        torch.dist(render(g, CAMERAS[1]).colour, render(gaussians, CAMERAS[1]).colour)
        for g in (lowered, cut)
    )
    assert lowered.sh.shape == cut.sh.shape and ours < plain / 3
