from dataclasses import replace

import numpy as np
import pytest
import scipy
import torch

from impasto import Camera, ExportOptions, TrainOptions, api
from impasto.core.protocols import RenderOptions
from impasto.core.trim import Box, Trim
from impasto.run.folder import Run
from impasto.run.scenes import read_splats, scene_of
from impasto.splat.sky.distance import is_distant
from impasto.splat.sky.masks import find_sky
from support.outdoors import SKY, WALL, outdoor_capture, trace
from support.parts import started

UP, CAP = np.array([0.0, 0, 1]), 3000
BEHIND = Camera.looking_at((0, 0, 1), (0, -1, 2), UP, 40, 32, 32)  # where no photo looks


@pytest.fixture(scope="module")
def outdoors(tmp_path_factory):
    return outdoor_capture(tmp_path_factory.mktemp("outdoors"))


@pytest.fixture(scope="module")
def sky_run(outdoors, tmp_path_factory):
    options = TrainOptions(steps=700, max_gaussians=CAP)
    return api.train(outdoors, tmp_path_factory.mktemp("sky_run"), options).folder


def assert_closed(scene):
    render = scene.render(BEHIND, RenderOptions())
    assert render.alpha.min() > 0.98
    assert render.colour[:, :8].mean(dim=(1, 2)).tolist() == pytest.approx(SKY, abs=0.08)
    assert len(scene.gaussians().means) <= CAP


def test_the_sky_is_found_and_nothing_else(outdoors, capture):
    masks = find_sky(api.load_capture(outdoors).train, UP)
    assert len(masks) == 10
    for camera, sky, _ in masks.values():
        truth = trace(camera)[2].reshape(sky.shape)
        assert not (sky & ~truth).any() and sky.sum() > 0.85 * truth.sum()
    assert find_sky(api.load_capture(capture).train, UP) == {}


def test_a_blue_wall_with_points_on_it_is_no_sky(outdoors):
    views = api.load_capture(outdoors).train
    seeds, (_, points, sky) = views.seed_points(), trace(views.cameras[5])
    seeds.positions[::2] = np.random.default_rng(0).permutation(points[sky])[
        : len(seeds.positions) // 2
    ]
    assert find_sky(views, UP) == {}


def test_the_sky_lies_far_behind_the_wall_and_goes_all_round(sky_run, outdoors):
    scene, camera = scene_of(Run.open(sky_run)), api.load_capture(outdoors).train.cameras[4]
    sky = scipy.ndimage.binary_erosion(
        trace(camera)[2].reshape(48, 72), iterations=3, border_value=1
    )
    assert np.quantile(scene.render(camera, RenderOptions()).depth[sky], 0.2) > 10 * WALL
    assert_closed(scene)


def test_the_sky_does_not_drag_the_walls_depth_back(sky_run, outdoors, tmp_path):
    camera = api.load_capture(outdoors).train.cameras[4]
    _, points, sky = trace(camera)
    solid = scipy.ndimage.binary_erosion(~sky.reshape(48, 72), iterations=4)
    truth = camera.pixels_of(points)[1].reshape(48, 72)[solid]
    for source in (sky_run, api.export(sky_run, tmp_path / "a.ply").path):
        depths = api.load_scene(source).render(camera, RenderOptions()).depth.numpy()[solid]
        assert np.mean(depths / truth) == pytest.approx(1, abs=0.04)


def test_a_smaller_file_keeps_its_backdrop(sky_run, tmp_path):
    assert_closed(
        api.load_scene(api.export(sky_run, tmp_path / "a.ply", ExportOptions(keep=0.5)).path)
    )


def test_bounds_and_crops_leave_the_sky_out(sky_run):
    scene = scene_of(Run.open(sky_run))
    low, high = scene.bounds()
    assert np.abs([low, high]).max() < 2 * WALL
    cropped = scene.trimmed(Trim(Box((low + high) / 2, np.eye(3), 1.5 * (high - low))))
    assert cropped.render(BEHIND, RenderOptions()).alpha.max() == 0


def test_the_sky_costs_a_compressed_ply_no_precision(sky_run, tmp_path):
    api.export(sky_run, path := tmp_path / "scene.compressed.ply")
    before, after = (read_splats(source).gaussians.means for source in (sky_run, path))
    errors = scipy.spatial.KDTree(after).query(before[~is_distant(before)])[0]
    assert (errors > 0.01).sum() < 256


@pytest.mark.parametrize(
    ("options", "workers"), [({"optimizer": "lm"}, 1), ({"elastic": True}, 1), ({}, 2)], ids=str
)
def test_every_method_closes_the_sky(outdoors, tmp_path, options, workers):
    api.train(
        outdoors, tmp_path, TrainOptions(steps=40, max_gaussians=CAP, **options), workers=workers
    )
    assert_closed(scene_of(Run.open(tmp_path)))


def test_a_moving_scene_has_its_sky_at_every_moment(outdoors):
    views = api.load_capture(outdoors).train
    views._cameras = [replace(c, time=n / 9) for n, c in enumerate(views.cameras)]
    trainer = started(views, method="dynamic", steps=2, max_gaussians=CAP)
    trainer.step(views, 0.0, None)
    trainer.finish(views)
    for time in (0.0, 1.0):
        assert (
            trainer.scene().render(replace(BEHIND, time=time), RenderOptions()).alpha.min() > 0.98
        )


def test_a_named_background_stays_empty(outdoors, tmp_path):
    api.train(outdoors, tmp_path, TrainOptions(steps=5, max_gaussians=CAP, background="white"))
    assert not is_distant(read_splats(tmp_path).gaussians.means).any()


def test_smoke_and_thin_branches_that_the_photos_agree_on_stay(tmp_path):
    capture = outdoor_capture(tmp_path / "capture", 17, smoky=True)
    api.train(capture, tmp_path / "run", TrainOptions(steps=1500, test_every=8, max_gaussians=CAP))
    view = api.load_capture(capture, test_every=8).test[1]
    drawn = api.load_scene(tmp_path / "run").render(view.camera, RenderOptions()).colour
    without = torch.from_numpy(trace(view.camera)[0].T.reshape(3, 48, 72))
    wanted, found = (
        image.mean(dim=0) - without.mean(dim=0) for image in (view.over((0, 0, 0)), drawn)
    )
    for part in (wanted > 0.05, wanted < -0.15):
        assert found[part].sum() / wanted[part].sum() > 0.7
