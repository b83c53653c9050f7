from types import SimpleNamespace

import numpy as np
import pytest
import torch

from impasto import Camera, TrainOptions, api
from impasto.core.protocols import MEDIAN_DEPTH, NORMAL, PLANE_DEPTH, Render, RenderOptions
from impasto.core.view import View
from impasto.demo.still_life import still_life
from impasto.export.surface.depth_maps import DepthMap
from impasto.ops.backend import kernels_for
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.losses.patches import PatchLoss
from impasto.splat.render.renderer import Renderer
from impasto.splat.sampling import Target
from impasto.splat.seeding.discs import discs, facing
from impasto.splat.seeding.ground import find_ground
from support.resuming import checkpoint_after_stops
from support.scenes import noise

RENDERER = Renderer(kernels_for(), 0.01)


def camera_at(x):
    return Camera.looking_at((x, 0, 0), (x, 0, 1), (0, -1, 0), 60, 60, 48)


def slope(normal):
    """Wide discs on the plane with that normal, through (0, 0, 2)."""
    spots = np.random.default_rng(0).uniform(-3, 3, (900, 2))
    means = np.column_stack([spots, 2 - spots @ normal[:2] / normal[2]])
    sizes, turns = np.tile([0.2, 0.2, 1e-4], (900, 1)), facing(np.tile(normal, (900, 1)))
    return discs(means, sizes, turns, 0.8, np.full((900, 3), 0.5), 0)


def test_a_sloping_plane_renders_its_own_depth_and_normal():
    normal, camera = np.array([0.36, 0.48, -0.8]), camera_at(0)
    render = RENDERER.render(slope(normal), camera, RenderOptions(layers=(NORMAL, MEDIAN_DEPTH)))
    wanted = 2 * normal[2] / (camera.rays_through(camera.pixel_centres()) @ normal)
    for name in (PLANE_DEPTH, MEDIAN_DEPTH):
        assert np.abs(render.layers[name].numpy().ravel() / wanted - 1).max() < 1e-3
    assert np.abs(render.depth.numpy().ravel() / wanted - 1).mean() > 0.02
    assert np.abs(render.layers[NORMAL].numpy().T - normal).max() < 1e-3


def test_the_planes_gradient_is_that_of_their_layers():
    gaussians, raster = slope(np.array([0.36, 0.48, -0.8])), RENDERER.settings(camera_at(0), 0)
    frame, d_layers = RENDERER.frame(gaussians, raster), noise(0, 2, 4, 48, 60)
    planes = RENDERER.planes(gaussians, raster, frame)
    change = noise(1, len(frame.rows), 4)
    moved = type(planes)(frame.band, change)  # the layers are linear in the planes
    wanted = (torch.stack([moved.blended(), moved.median()]) * d_layers).sum()
    assert (planes.backward(*d_layers)[1] * change).sum() == pytest.approx(float(wanted), rel=1e-3)


@pytest.mark.parametrize("gain", [1.0, 0.6])
def test_patches_pull_depth_to_a_textured_wall_at_any_exposure(gain):
    def view(index, downscale=1):
        camera = cameras[index]
        x, y, _ = (camera.eye + 2 * camera.rays_through(camera.pixel_centres())).T
        grey = (128 + 60 * np.sin(23 * x + 5 * y) + 50 * np.sin(11 * x - 17 * y)) * gain**index
        return View(
            "", camera, torch.tensor(grey).view(48, 60).byte().expand(3, -1, -1), masks.get(index)
        )

    cameras, loss, masks = [camera_at(0), camera_at(0.5)], PatchLoss(), {}
    views = SimpleNamespace(cameras=cameras, view=view, seed_points=lambda: None)
    loss.context = SimpleNamespace(views=views, depth=2, corrected=lambda _, camera: camera)
    loss.setup()

    def at(depth):
        leaf = torch.tensor(depth, requires_grad=True)
        render = Render(None, None, None, {MEDIAN_DEPTH: leaf.expand(48, 60)})
        value = loss.forward(render, Target(0, view(0), cameras[0], (0, 0, 0), 0.5))
        return value.item(), torch.autograd.grad(value, leaf)[0].item()

    near, right, far = map(at, (1.93, 2.0, 2.07))
    assert right[0] < 0.5 * min(near[0], far[0]) and near[1] < 0 < far[1]
    for masked in (0, 1):
        masks = {masked: torch.zeros(48, 60, dtype=torch.bool)}
        loss.setup()
        assert at(1.93) == (0, 0)


def test_the_ground_is_found_under_walls_despite_false_points():
    random, up = np.random.default_rng(0), np.array([0, 0, 1.0])
    turns, heights = random.uniform(0, 2 * np.pi, 4000), random.uniform(0, 5, 4000)
    walls = np.column_stack([10 * np.cos(turns), 10 * np.sin(turns), heights + 0.5 * np.cos(turns)])
    points, eye = np.vstack([walls, random.uniform(-12, 12, (200, 3))]), np.array([0, 0, 1.6])
    ground = find_ground(points, eye[None], up)
    assert len(ground.grid) > 500 and np.abs(ground.grid @ [-0.05, 0, 1]).max() < 0.15
    lifted = ground.stopped(eye, np.array([[0, 8, -1.6], [0, 8, 3]]))
    assert np.abs(lifted - [[0, 4, 0], [0, 8, 3]]).max() < 0.35
    assert find_ground(points, -eye[None], up) is None


@pytest.mark.exhaustive
def test_a_surface_run_lies_nearer_the_true_surfaces(capture, run, tmp_path):
    def error(folder):
        opened = OpenedScene.open(folder)
        maps = (DepthMap.rendered(opened.scene(), camera) for camera in opened.cameras())
        points = np.vstack([own.points(0, 1.2 * opened.framing.distance)[0] for own in maps])
        return np.median(np.abs(still_life().distance(np.float32(points.T))))

    options = TrainOptions(steps=700, test_every=8, max_gaussians=3000, surface=True)
    assert error(api.train(capture, tmp_path, options).folder) < 0.85 * error(run)


def test_a_surface_run_resumes_exactly(capture, tmp_path):
    options = TrainOptions(steps=40, max_gaussians=1000, surface=True)
    whole, parted = (
        checkpoint_after_stops(capture, tmp_path / str(s), options, s) for s in ((), (22,))
    )
    assert whole == parted
