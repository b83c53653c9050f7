"""A patterned wall slides past a fixed camera, at a known speed."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from impasto import Camera, RenderOptions
from impasto.core.gaussians import MovingGaussians
from impasto.core.view import View
from impasto.ops.reference.slicing import slices_of
from impasto.splat.dynamic.flow import Flows, partners_of
from impasto.splat.dynamic.spawning import Spawner
from impasto.splat.dynamic.timeline import Timeline

CAMERA = Camera(np.eye(3, 4), 100, 100, 48, 32, 96, 64)
DEPTH, PIXELS = 2.0, 3  # from each frame to the next
SPEED = PIXELS * DEPTH / CAMERA.fx


@pytest.fixture
def views():
    wall = gaussian_filter(np.random.default_rng(0).normal(size=(64, 120)), 1.5)
    wall = torch.from_numpy(np.uint8(np.clip(150 + 200 * wall, 0, 255))).expand(3, -1, -1)
    cameras = [replace(CAMERA, time=time) for time in range(3)]
    frames = [wall[..., 20 - PIXELS * time :][..., :96].contiguous() for time in range(3)]
    return SimpleNamespace(
        cameras=cameras, view=lambda i, downscale=1: View("a", cameras[i], frames[i])
    )


@pytest.mark.parametrize(("photo", "gap"), [(0, 1), (2, -1)])
def test_only_the_true_motion_follows_the_flow(views, photo, gap):
    flow = Flows(views, DEPTH).of(photo)
    points = torch.tensor([[0.0, 0, DEPTH], [0.3, -0.2, DEPTH], [9, 0, DEPTH], [0, 0, -1]])
    right, still = (flow.errors(points, points + torch.tensor([v, 0, 0])) for v in (gap * SPEED, 0))
    assert right.pixels.abs().max() < 0.2
    np.testing.assert_allclose(still.pixels[:, 0], [-gap * PIXELS] * 2 + [0, 0], atol=0.2)
    assert still.scales.tolist() == [50, 50, 0, 0]


def test_a_partner_is_of_the_same_camera_and_a_jump_has_none():
    eyes = [(0, 0, 0), (1, 0, 0)] * 2 + [(5, 0, 0)]
    cameras = [
        replace(Camera.looking_at(eye, (0, 0, DEPTH), (0, -1, 0), 100, 96, 64), time=index // 2)
        for index, eye in enumerate(eyes)
    ]
    assert partners_of(cameras, DEPTH) == {0: 2, 1: 3, 2: 0, 3: 1}


def test_new_gaussians_start_with_the_flow_just_in_front_of_the_scene(views):
    def render(camera, options: RenderOptions):
        plane = torch.ones(camera.height, camera.width)
        return SimpleNamespace(colour=0 * plane.expand(3, -1, -1), alpha=plane, depth=DEPTH * plane)

    model = SimpleNamespace(sh=torch.zeros(0, 1, 3))
    scene = SimpleNamespace(render=render, model=model, timeline=Timeline((0, 2), 2.0, 0.5))
    spawner = Spawner(views, DEPTH, (0, 0, 0), Flows(views, DEPTH))
    born: MovingGaussians = spawner.missing_from(scene, [1], 5.0, 0, 0)
    assert len(born.means) > 50 and ((born.means[:, 2] / DEPTH - 0.95).abs() < 0.04).all()
    velocity = slices_of(born, 1.0).velocities.median(dim=0).values
    np.testing.assert_allclose(velocity, [SPEED, 0, 0], atol=0.1 * SPEED)
