"""Captures with depth maps."""

import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from impasto import ExportOptions, RenderOptions, TrainOptions, api
from impasto.run.folder import Run
from impasto.splat.formats.table import read_splat_file
from impasto.splat.losses.depth_map import DepthMapLoss
from impasto.splat.sampling import Target
from impasto.train.events import Notice
from support import room
from support.resuming import stopping_at

CAMERAS = room.walk(6, 96, 72)
SHORT = TrainOptions(steps=150, max_gaussians=3000)
UNIT = 0.25
KINDS = {
    "millimetres": (".png", lambda depth, _: (1000 * depth).round().astype("u2")),
    "metres": (".tif", lambda depth, _: depth.astype("f4")),
    "disparity": (".tif", lambda depth, n: ((n + 1) / depth + n).astype("f4")),
}


def with_maps(folder, kind="metres"):
    suffix, stored = KINDS[kind]
    for index, depth in enumerate(room.project(folder, CAMERAS, UNIT)):
        room.save(folder / f"depths/{index:02}{suffix}", stored(depth, index))
    return folder


def notices(data, out, options=SHORT, **more):
    events = []
    api.train(data, out, options, listener=events.append, **more)
    return " ".join(event.text for event in events if isinstance(event, Notice))


def depth_error(run):
    scene, cameras = api.load_scene(run), [p.camera for p in Run.open(run).manifest.train]
    found = [scene.render(camera, RenderOptions()).depth.numpy() * UNIT for camera in cameras]
    return np.abs(np.log(np.divide(found, [room.photograph(c)[1] for c in CAMERAS]))).mean()


@pytest.mark.parametrize("kind", KINDS)
def test_maps_are_brought_into_the_captures_unit(tmp_path, kind):
    dataset = api.load_capture(with_maps(tmp_path, kind))
    assert dataset.frame.metres == (None if kind == "disparity" else pytest.approx(UNIT, rel=0.005))
    for index, camera in enumerate(CAMERAS):
        depth, confidence = dataset.train.view(index).depth.numpy()
        errors = np.abs(depth * UNIT / room.photograph(camera)[1] - 1)
        assert errors.max() < 0.02 and 0.85 < confidence.mean() < 1
    points = dataset.points.positions * UNIT
    to_walls = np.abs(np.abs(points) - room.HALF_SIDES).min(axis=1)
    to_balls = np.abs(np.linalg.norm(points[:, None] - room.BALLS, axis=2) - room.RADIUS)
    assert len(points) > 5000 and np.minimum(to_walls, to_balls.min(axis=1)).max() < 0.06


def test_the_seeds_and_the_loss_each_bring_surfaces_nearer_the_truth(tmp_path):
    data, errors = with_maps(tmp_path / "data"), []
    points = data / "sparse/0/points3D.txt"
    points.write_text("".join(points.read_text().splitlines(keepends=True)[::4]))
    for overrides in ({"data.depth": False}, {"splat.losses.depth_map": False}, {}):
        run = api.train(data, tmp_path / str(len(errors)), SHORT, overrides=overrides).folder
        errors.append(depth_error(run))
    assert errors[2] < 0.95 * errors[1] < 0.9 * errors[0], errors


def test_a_run_with_depth_resumes_exactly_and_exports_in_metres(tmp_path):
    data = with_maps(tmp_path / "data", "millimetres")
    assert "in millimetres" in notices(data, tmp_path / "whole")
    api.train(data, tmp_path / "halted", SHORT, **stopping_at(60))
    api.train(data, tmp_path / "halted", resume=True)
    api.export(tmp_path / "whole", tmp_path / "a.ply")
    api.export(
        tmp_path / "halted", tmp_path / "b.ply", ExportOptions(upright=True)
    ).sidecar.unlink()
    own, upright = (read_splat_file(tmp_path / name).gaussians for name in ("a.ply", "b.ply"))
    metres = Run.open(tmp_path / "whole").manifest.frame.metres
    torch.testing.assert_close(own.opacity_logits, upright.opacity_logits, rtol=0, atol=0)
    sizes = [float(part.means.var(dim=0).sum().sqrt()) for part in (own, upright)]
    assert sizes[1] == pytest.approx(metres * sizes[0], rel=1e-4)


def test_held_out_photos_give_no_depth(tmp_path):
    dataset = api.load_capture(with_maps(tmp_path), test_every=3)
    assert dataset.test.view(0).depth is None and dataset.train.view(0).depth is not None


def test_bad_maps_are_named_and_the_rest_are_used(tmp_path):
    data = with_maps(tmp_path / "data")
    (data / "depths/01.tif").write_bytes(b"II*")
    Image.new("F", (50, 50), 1).save(data / "depths/02.tif")
    (data / "depths/03.tif").unlink()
    said = notices(data, tmp_path / "run", TrainOptions(steps=8))
    assert "Left out 2 of 5 depth maps" in said and "01.tif" in said
    used = [photo.name for photo in Run.open(tmp_path / "run").manifest.train if photo.depth]
    assert used == ["00.png", "04.png", "05.png"]


def test_confidence_keeps_wrong_depth_out_of_the_seeds(tmp_path):
    for index, depth in enumerate(room.project(tmp_path, CAMERAS)):
        depth[:20], confidence = 0.3, np.full(depth.shape, 2, "u1")
        confidence[:20] = 0
        room.save(tmp_path / f"depths/{index:02}.tif", depth.astype("f4"))
        room.save(tmp_path / f"confidence/{index:02}.png", confidence)
    points = api.load_capture(tmp_path).points.positions
    assert min(np.linalg.norm(points - camera.eye, axis=1).min() for camera in CAMERAS) > 1


def test_an_r3d_opens_as_it_is_in_metres_and_level(tmp_path):
    folder = room.record3d(tmp_path / "scan", CAMERAS)
    path = tmp_path / "scan.r3d"
    shutil.move(shutil.make_archive(tmp_path / "scan", "zip", folder), path)
    dataset = api.load_capture(path)
    assert (dataset.frame.metres, dataset.frame.up, dataset.frame.level) == (1, (0, 1, 0), True)
    assert np.quantile(dataset.points.positions[:, 2], 0.1) == pytest.approx(
        -room.HALF_SIDES[2], abs=0.03
    )


def test_the_gradient_is_that_of_the_loss(tmp_path):
    view = api.load_capture(with_maps(tmp_path)).train.view(0)
    target = Target(0, view.strided(2, 1, 0), view.camera, (0, 0, 0), 0.3, 2)
    planes = 0.2 + torch.rand(5, 36, 48, generator=torch.Generator().manual_seed(0))
    planes[4] *= 12
    figures, gradient = DepthMapLoss().value_and_gradient(planes, target)
    planes.requires_grad_()
    given, confidence = view.depth[:, ::2, 1::2]
    loss = 0.1**0.3 * (confidence * (planes[4] / planes[3] / given).log().abs()).mean()
    assert float(figures[0]) == pytest.approx(loss.item(), rel=1e-5)
    torch.testing.assert_close(gradient, torch.autograd.grad(loss, planes)[0], rtol=1e-4, atol=0)


@pytest.mark.usefixtures("small_batches")
@pytest.mark.parametrize(
    ("options", "workers"),
    [
        ({"method": "nerf"}, 1),
        ({"surface": True, "elastic": True}, 1),
        ({"optimizer": "lm"}, 1),
        pytest.param({}, 2, marks=pytest.mark.exhaustive),
    ],
)
def test_maps_reach_other_methods(tmp_path, options, workers):
    data, runs = with_maps(tmp_path / "data"), []
    for depth in (True, False):
        settings = TrainOptions(steps=8, depth=depth, **options)
        runs.append(
            Run.open(api.train(data, tmp_path / str(depth), settings, workers=workers).folder)
        )
    assert [run.manifest.frame.metres for run in runs] == [pytest.approx(UNIT, rel=0.005), None]
    used, ignored = (api.load_scene(run.folder).bounds() for run in runs)
    assert not np.allclose(used, ignored)
