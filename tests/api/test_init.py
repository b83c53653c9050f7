"""--init puts an earlier scene in the right place, and keeps the user's work on it."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from impasto import ImpastoError, RenderOptions, TrainOptions, api
from impasto.core.trim import Box, Trim
from impasto.core.view import SeedPoints
from impasto.data.read import read_capture
from impasto.demo.colmap_writer import write_text_model
from impasto.export.paths.camera_path import CameraPath, path_to_json
from impasto.run.folder import Run
from support.resuming import stopping_at

TURN, SCALE, SHIFT = Rotation.from_rotvec([0.1, 0.6, 0]).as_matrix(), 1.7, np.array([0.3, 0, -0.2])


def posed_elsewhere(capture, folder, rename=lambda name: name, shift=SHIFT):
    """The same photos in other coordinates, as posing them again would give."""
    read, cameras = read_capture(capture), {}
    (folder / "images").mkdir(parents=True)
    for photo in read.train:
        pose = photo.camera.camera_from_world * [1, 1, 1, SCALE]
        cameras[rename(photo.name)] = replace(photo.camera, camera_from_world=pose).moved(
            TURN, shift
        )
        shutil.copy(photo.path, folder / "images" / rename(photo.name))
    seeds = SeedPoints(SCALE * read.seeds.positions @ TURN.T + shift, read.seeds.colours)
    write_text_model(folder / "sparse/0", cameras, seeds)
    return folder


def names(photos):
    return [photo.name for photo in photos]


def psnr_of(run):
    return api.evaluate(run, sheets=False).psnr


@pytest.mark.parametrize(
    ("changes", "workers"),
    [({}, 1), ({"rename": "new {}".format}, 1), ({"shift": np.array([4e6, 0, 1e5])}, 1), ({}, 2)],
)
def test_a_run_is_aligned_by_common_photos(capture, run, tmp_path, changes, workers):
    moved = posed_elsewhere(capture, tmp_path / "capture", **changes)
    api.train(moved, tmp_path / "run", TrainOptions(steps=1, init=run), workers=workers)
    assert psnr_of(tmp_path / "run") == pytest.approx(psnr_of(run), abs=0.5)


def test_a_file_in_other_coordinates_is_refused(capture, run, tmp_path):
    moved, file = (
        posed_elsewhere(capture, tmp_path / "capture"),
        api.export(run, tmp_path / "a.ply"),
    )
    with pytest.raises(ImpastoError, match="looks like none of the photos"):
        api.train(moved, tmp_path / "run", TrainOptions(steps=1, init=file.path))
    assert not (tmp_path / "run").exists()


def test_the_split_holds_when_photos_are_added(capture, tmp_path):
    fewer = shutil.copytree(capture, tmp_path / "fewer")
    read = read_capture(capture)
    write_text_model(fewer / "sparse/0", {p.name: p.camera for p in read.train[3:]}, read.seeds)
    first = api.train(fewer, tmp_path / "first", TrainOptions(steps=1, test_every=8)).folder
    more = api.train(capture, tmp_path / "more", TrainOptions(steps=1, init=first)).folder
    assert sorted(names(Run.open(more).manifest.test)) == [
        f"view_{n:03}.png" for n in (0, 3, 11, 19)
    ]


def test_photos_that_were_fitted_are_never_held_out(capture, tmp_path):
    first = api.train(capture, tmp_path / "first", TrainOptions(steps=1)).folder
    with pytest.raises(ImpastoError, match="was fitted to every photo"):
        api.train(capture, tmp_path / "more", TrainOptions(steps=1, init=first, test_every=8))


def test_the_trim_the_paths_and_the_language_field_carry_over(capture, embedded_run, tmp_path):
    old = Run.open(shutil.copytree(embedded_run, tmp_path / "old"))
    old.save_trim(Trim(Box(np.array([0.2, -0.2, 0]), np.eye(3), np.array([1.0, 2, 3])), 2))
    cameras = [photo.camera for photo in old.manifest.train[:2]]
    old.save_camera_path(path_to_json(CameraPath(cameras, 2), (0, 0, 0)))
    moved, options = posed_elsewhere(capture, tmp_path / "capture"), TrainOptions(steps=130)
    api.train(moved, tmp_path / "new", replace(options, init=old.folder), **stopping_at(5))
    new = Run.open(api.train(moved, tmp_path / "new", resume=True).folder)

    assert names(new.manifest.test) == names(old.manifest.test) != []
    points = api.load_scene(old.folder).gaussians().means
    there = (
        SCALE * points.double() @ points.new_tensor(TURN.T).double()
    ).float() + points.new_tensor(SHIFT)
    inside = old.load_trim().crop.contains(points)
    assert 0 < inside.sum() < len(points) and new.load_trim().floaters == 2
    assert (new.load_trim().crop.contains(there) == inside).all()

    frame = json.loads((new.folder / "paths/path-1.json").read_text())["camera_path"][1]
    pose, camera = np.reshape(frame["camera_to_world"], (4, 4)), new.manifest.train[1].camera
    np.testing.assert_allclose(pose[:3, 3], camera.eye, atol=1e-6)
    np.testing.assert_allclose(-pose[:3, 2], camera.rotation[2], atol=1e-6)

    before, after = (
        api.query(run.folder, like=("1", 0.5, 0.5), views=0)
        .scene.render(run.manifest.train[0].camera, RenderOptions(layers=("mask",)))
        .layers["mask"]
        for run in (old, new)
    )
    assert (
        0.01 < before.float().mean() < 0.9 and (before & after).sum() > 0.8 * (before | after).sum()
    )


def test_a_damaged_trim_stops_the_job_before_a_run_is_replaced(capture, run, tmp_path):
    first, victim = (shutil.copytree(run, tmp_path / name) for name in ("first", "victim"))
    (first / "trim.json").write_text("{")
    with pytest.raises(ImpastoError, match=r"trim\.json"):
        api.train(capture, victim, TrainOptions(steps=1, init=first), overwrite=True)
    assert psnr_of(victim) == psnr_of(run)
