"""Clips of moving scenes, from a tripod and from several fixed cameras."""

from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from impasto import PrepareOptions, TrainOptions, api
from impasto.data.prepare.project import _own_files
from impasto.data.read import read_capture
from impasto.data.sfm.fixed_cameras import PooledCorrespondences
from impasto.data.sfm.job import RawPhoto
from impasto.demo.photograph import photograph
from impasto.demo.still_life import still_life
from impasto.run.folder import Run
from support.captures import write_video

MOVING = PrepareOptions(dynamic=True)
PATCH = np.random.default_rng(0).integers(0, 255, (8, 8, 3), np.uint8).repeat(6, 0).repeat(6, 1)


def crossed(picture, moment):
    """By something with a bolder pattern than the scene's."""
    picture = np.array(picture)
    picture[150:198, 20 + 18 * moment :][:, :48] = PATCH
    return picture


def degrees_between(first, second):
    return np.degrees(Rotation.from_matrix(first @ second.T).magnitude())


def test_a_fixed_camera_is_recognised_and_trains(walk, tmp_path):
    with Image.open(walk / "images/00.png") as picture:
        video = write_video(tmp_path / "a.mp4", [crossed(picture, moment) for moment in range(12)])
    options = TrainOptions(method="dynamic", steps=700, resolution=96, max_gaussians=4000)
    run = api.train(video, tmp_path / "run", options).folder
    poses = {photo.camera.camera_from_world.tobytes() for photo in Run.open(run).manifest.train}
    assert len(poses) == 1
    assert api.evaluate(run, sheets=False).psnr > 26


def test_a_camera_that_only_turns_gets_its_turns_and_its_focal_length(walk, tmp_path):
    first = read_capture(walk).train[0].camera
    turns = Rotation.from_rotvec(np.outer(np.arange(10), [0.005, 0.03, 0])).as_matrix()
    cameras = [replace(first, camera_from_world=turn @ first.camera_from_world) for turn in turns]
    pictures = [*map(crossed, photograph(still_life(), cameras), range(10))]
    video = write_video(tmp_path / "a.mp4", [*pictures[:6], 255 - pictures[6][::-1], *pictures[6:]])
    project = api.prepare(video, tmp_path / "project", MOVING)
    assert project.left_out == ("frame_000006.jpg",) and "will be flat" in "".join(project.notes)
    options = TrainOptions(method="dynamic", steps=20, resolution=96, max_gaussians=4000)
    run = api.train(project.folder, tmp_path / "run", options).folder
    assert api.export(run, tmp_path / "a.html").psnr > 25
    found = [photo.camera for photo in read_capture(project.folder).train]
    assert np.ptp([camera.eye for camera in found], axis=0).max() < 1e-9
    assert found[0].fx == pytest.approx(first.fx, rel=0.05)
    for camera, turn in zip(found, turns, strict=True):
        assert degrees_between(camera.rotation @ found[0].rotation.T, turn) < 0.8


def test_every_moment_adds_matches_between_fixed_cameras(walk, tmp_path):
    (tmp_path / "images").mkdir()
    clips = [[RawPhoto(f"{c}{t}.png", 320, 240, c, time=t) for t in range(2)] for c in "ab"]
    for clip, name in zip(clips, ("00.png", "01.png"), strict=True):
        for photo, half in zip(clip, (np.s_[:, :160], np.s_[:, 160:]), strict=True):
            (picture := np.array(Image.open(walk / "images" / name)))[half] = 128
            Image.fromarray(picture).save(tmp_path / "images" / photo.name)
    found = PooledCorrespondences(tmp_path, clips, tmp_path / "work", 1, lambda *_: None)
    across = found.features[0].positions[found._matched_rows((0, 1))[:, 0], 0]
    assert min((across < 150).sum(), (across > 170).sum()) > 50


def test_fixed_cameras_are_put_on_one_clock_and_posed(walk, tmp_path):
    photos, folder = read_capture(walk).train[:6:2], tmp_path / "clips"
    sound = 0.2 * np.random.default_rng(0).normal(size=32_000)
    folder.mkdir()
    for name, photo, start in zip("abc", photos, (0, 5, 2), strict=True):
        with Image.open(photo.path) as picture:
            pictures = [np.array(picture)] * (10 - start)
        write_video(folder / f"{name}.mp4", pictures, sound=sound[640 * start :])
    prepared = api.prepare(folder, tmp_path / "project", MOVING)
    replaceable = _own_files(prepared.folder)
    assert "sparse/0/images.bin" in replaceable and "transforms.json" not in replaceable
    assert any("0.20 s apart" in note for note in prepared.notes)
    found = {photo.name: photo.camera for photo in read_capture(prepared.folder).train}
    firsts = [
        found[f"{name}/frame_{frame:06}.jpg"] for name, frame in (("a", 5), ("b", 0), ("c", 3))
    ]
    assert len(found) == 15 and [camera.time for camera in firsts] == [0, 0, 0]
    assert len({camera.camera_from_world.tobytes() for camera in found.values()}) == 3
    for ours, photo in zip(firsts[1:], photos[1:], strict=True):
        right = photo.camera.rotation @ photos[0].camera.rotation.T
        assert degrees_between(ours.rotation @ firsts[0].rotation.T, right) < 4
