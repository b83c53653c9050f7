import json
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

from impasto import ImpastoError, RenderOptions, TrainOptions, api
from impasto.core.protocols import TIME, VELOCITY
from impasto.demo.moving_scene import APPEARS, moving_scene, rig
from impasto.demo.photograph import photograph
from impasto.demo.scene import in_world
from impasto.run.folder import Run
from impasto.train.events import Notice
from support.captures import rig_capture
from support.resuming import checkpoint_after_stops

BRIEF = TrainOptions(method="dynamic", steps=450, max_gaussians=1500)
CAMERA = rig(64, 48)[0]


def pixel_of(x, y, height):
    column, row = CAMERA.pixels_of(in_world(x, y, height).T.astype(float))[0][0].astype(int)
    return np.s_[:, row, column]


def test_it_beats_a_static_run_which_gets_a_hint(moving_capture, moving_run, tmp_path):
    options, events = TrainOptions(steps=2000, max_gaussians=4000), []
    api.train(moving_capture, tmp_path, options, listener=events.append)
    assert any(isinstance(e, Notice) and "--method dynamic" in e.text for e in events)
    ours, static = (api.evaluate(run, sheets=False) for run in (moving_run, tmp_path))
    assert ours.psnr > static.psnr + 1
    assert ours.split == "test" and ours.gaussians <= options.max_gaussians


def test_the_lemon_appears_and_the_ball_rolls_to_the_right(moving_run):
    scene, lemon = api.load_scene(moving_run), pixel_of(-0.75, -1.05, 0.16)
    assert scene.time_range == (0, 1)
    for time in (APPEARS - 0.2, APPEARS + 0.35):
        ours = scene.render(replace(CAMERA, time=time), RenderOptions()).colour[lemon]
        right = torch.from_numpy(photograph(moving_scene(time), [CAMERA])[0]).permute(2, 0, 1) / 255
        assert (ours - right[lemon]).abs().max() < 0.12
    layers = scene.render(replace(CAMERA, time=0.25), RenderOptions(layers=(VELOCITY,))).layers
    rolling, vase = (
        layers[VELOCITY][pixel_of(*at)] for at in ((-0.2, -1.3, 0.17), (-0.1, 0.3, 0.7))
    )
    assert rolling[0] > 0.1 and rolling[0] > 3 * vase.norm()
    assert len(scene.gaussians({TIME: 0.0}).means) < len(scene.gaussians().means)


def test_most_of_the_scene_stands_exactly_still(moving_run):
    motion = api.load_scene(moving_run).plain.motion
    still = motion.lives > 5
    assert 0.3 < still.float().mean() < 0.95 and motion.velocities[still].abs().max() < 1e-5


@pytest.mark.parametrize("changes", [{}, {"batch_size": 2, "exposure": True, "refine_poses": True}])
@pytest.mark.exhaustive
def test_a_resumed_run_has_the_same_bytes(moving_capture, tmp_path, changes):
    options = replace(BRIEF, **changes)
    whole = checkpoint_after_stops(moving_capture, tmp_path / "whole", options)
    assert checkpoint_after_stops(moving_capture, tmp_path / "stopped", options, (1, 230)) == whole


def test_the_unit_of_time_does_not_matter(moving_capture, tmp_path):
    copy = shutil.copytree(moving_capture, tmp_path / "capture")
    for path in copy.glob("transforms*.json"):
        fields = json.loads(path.read_text())
        for frame in fields["frames"]:
            frame["time"] = 1.7e9 + 600 * frame["time"]
        path.write_text(json.dumps(fields))
    runs = (api.train(c, tmp_path / f"{i}", BRIEF) for i, c in enumerate((moving_capture, copy)))
    first, second = (api.evaluate(run.folder, sheets=False).psnr for run in runs)
    assert first == pytest.approx(second, abs=0.3)


def test_init_keeps_the_motion_or_takes_one_moment(moving_capture, moving_run, tmp_path):
    before, options = api.evaluate(moving_run, sheets=False).psnr, TrainOptions(steps=1)
    scores, at_once = {}, threading.Event()
    at_once.set()
    for method in ("dynamic", "splat"):
        run = tmp_path / method
        api.train(
            moving_capture, run, replace(options, method=method, init=moving_run), stop=at_once
        )
        scores[method] = api.evaluate(run, sheets=False).psnr
    assert scores["dynamic"] == pytest.approx(before, abs=0.02)
    assert before - 8 < scores["splat"] < before - 1


def test_a_capture_with_no_times_is_refused_and_nothing_is_written(capture, tmp_path):
    for data in (capture, shutil.copytree(capture / "images", tmp_path / "unposed")):
        with pytest.raises(ImpastoError, match=f"needs a time for each photo, and {data} has"):
            api.train(data, tmp_path / "run", BRIEF)
    assert not (tmp_path / "run").exists()


def test_videos_from_fixed_cameras_train_with_one_camera_held_out(tmp_path):
    cameras = rig(64, 48)[:5]
    films = np.stack([photograph(moving_scene(time), cameras) for time in (0, 0.5, 1)], axis=1)
    capture = rig_capture(tmp_path / "rig", cameras, films)
    run = api.train(capture, tmp_path / "run", replace(BRIEF, test_every=8)).folder
    manifest = Run.open(run).manifest
    assert [photo.camera.time for photo in manifest.test] == pytest.approx([0, 0.04, 0.08])
    assert len(manifest.train) == 12
    for photo, camera in zip((manifest.test + manifest.train)[::3], cameras, strict=True):
        np.testing.assert_allclose(
            photo.camera.camera_from_world, camera.camera_from_world, atol=1e-6
        )
        assert photo.camera.fx == pytest.approx(camera.fx)
    assert api.evaluate(run, sheets=False).psnr > 15
    project = tmp_path / "project"
    assert len(api.prepare(capture, project).posed) == 15
    assert len(api.prepare(capture, project, overwrite=True).posed) == 15

    (capture / "cam04.mp4").unlink()
    with pytest.raises(ImpastoError, match="5 poses, and its folder has 4 videos"):
        api.train(capture, tmp_path / "other", BRIEF)


def test_a_run_that_split_a_rig_photo_by_photo_resumes_so(moving_capture, tmp_path, monkeypatch):
    capture, at_once = shutil.copytree(moving_capture, tmp_path / "capture"), threading.Event()
    (capture / "transforms_test.json").unlink()
    at_once.set()
    with monkeypatch.context() as patch:
        patch.setattr("impasto.data.read._fixed_cameras", lambda entries: [])
        api.train(capture, tmp_path / "run", TrainOptions(steps=3, test_every=5), stop=at_once)
    assert api.train(capture, tmp_path / "run", resume=True).finished
    assert len(Run.open(tmp_path / "run").manifest.test) == 17
