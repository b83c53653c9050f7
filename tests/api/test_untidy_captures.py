"""Posed captures with something wrong in them give the tidy capture's result, or say why not."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from impasto import Camera, ImpastoError, TrainOptions, api
from impasto.core.view import SeedPoints
from impasto.core.world_frame import WorldFrame
from impasto.data.checks.strays import stray_cameras
from impasto.data.read import read_capture
from impasto.demo.colmap_writer import write_text_model
from impasto.run.folder import Run
from impasto.train.events import Notice
from impasto.train.read_ahead import ReadAheadViews
from support.captures import blender_capture

SHORT = TrainOptions(steps=20, max_gaussians=2000, resolution=160)
WRONG = ("02.png", "05.png", "09.png")


def trained(capture, folder, options=SHORT):
    """The run's manifest, its Gaussians' colours, and its notes."""
    events = []
    api.train(capture, folder, options, listener=events.append)
    notes = " ".join(event.text for event in events if isinstance(event, Notice))
    return Run.open(folder).manifest, api.load_scene(folder).gaussians().sh, notes


def reposed(walk, folder, change):
    """`change` takes the cameras by name, and alters them in place."""
    capture = read_capture(walk)
    cameras = {photo.name: photo.camera for photo in capture.train}
    change(cameras)
    shutil.copytree(walk / "images", folder / "images")
    write_text_model(folder / "sparse/0", cameras, capture.seeds)
    return folder


def edited(walk, folder, edit, names=None):
    shutil.copytree(walk, folder)
    for path in (folder / "images").iterdir():
        if names is None or path.name in names:
            edit(Image.open(path)).save(path)
    return folder


def far(cameras):
    for name in WRONG:
        cameras[name] = cameras[name].moved(np.eye(3), 1e4 * cameras[name].eye)


def swapped(cameras):
    cameras.update(zip(WRONG, [cameras[name] for name in WRONG[1:] + WRONG[:1]], strict=True))


def turned(cameras):
    for name in WRONG:
        turn = Rotation.from_rotvec([0.1, 0.3, 0]).as_matrix()
        cameras[name].camera_from_world[:] = turn @ cameras[name].camera_from_world


@pytest.fixture(scope="module")
def tidy(walk, tmp_path_factory):
    return trained(walk, tmp_path_factory.mktemp("tidy"))


def test_a_tidy_capture_loses_no_photo_and_draws_no_note(tidy):
    assert (len(tidy[0].train), tidy[2]) == (12, "")


@pytest.mark.parametrize(
    ("change", "cause"), [(far, "far from"), (swapped, "disagree"), (turned, "disagree")]
)
def test_wrong_poses_give_the_run_that_their_photos_absence_would(walk, tmp_path, change, cause):
    _, colours, notes = trained(reposed(walk, tmp_path / "wrong", change), tmp_path / "a")
    without = reposed(walk, tmp_path / "without", lambda cameras: [*map(cameras.pop, WRONG)])
    assert torch.equal(colours, trained(without, tmp_path / "b")[1])
    assert cause in notes and ", ".join(WRONG) in notes
    assert api.train(tmp_path / "wrong", tmp_path / "a", resume=True).finished


def test_wrong_poses_are_found_without_seed_points(tmp_path):
    path = blender_capture(tmp_path / "capture") / "transforms_train.json"
    fields = json.loads(path.read_text())
    a, b = fields["frames"][3], fields["frames"][17]
    a["file_path"], b["file_path"] = b["file_path"], a["file_path"]
    path.write_text(json.dumps(fields))
    manifest, _, notes = trained(path.parent, tmp_path / "run")
    assert (len(manifest.train), len(manifest.test)) == (28, 4)
    assert "train/17, train/3" in notes


def ring(count, radius, focal=50):
    turns = np.linspace(0, 6, count)
    eyes = radius * np.column_stack([np.cos(turns), np.sin(turns), np.full(count, 0.3)])
    return [Camera.looking_at(eye, (0, 0, 0), (0, 0, 1), focal, 64, 48) for eye in eyes]


def test_distant_cameras_that_show_the_scene_stay_and_do_not_move_the_near_plane():
    points = np.random.default_rng(0).normal(size=(500, 3))
    seeds = SeedPoints(points, np.zeros((500, 3), np.uint8))
    cameras = ring(12, 4) + ring(2, 4000, focal=50_000)
    assert stray_cameras(cameras, seeds) == []
    assert WorldFrame.around(cameras, seeds).near < 0.5
    for known in (seeds, None):
        assert stray_cameras(ring(12, 4) + ring(2, 4000), known) == [12, 13]
        assert stray_cameras(ring(12, 4) + ring(2, 20), known) == []


@pytest.mark.parametrize(
    ("degrees", "names"), [(90, None), (-90, None), (180, None), (-90, WRONG), (180, WRONG)]
)
def test_photos_that_were_rotated_are_turned_back(walk, tidy, tmp_path, degrees, names):
    capture = edited(walk, tmp_path / "capture", lambda i: i.rotate(degrees, expand=True), names)
    manifest, colours, notes = trained(capture, tmp_path / "run")
    assert f"Turned back {len(names or manifest.train)} photos" in notes
    # Resizing rounds between its two passes, so their order shows in the last bit of a pixel.
    assert colours.shape == tidy[1].shape and (colours - tidy[1]).abs().median() < 0.002
    assert api.evaluate(tmp_path / "run", sheets=False).psnr > 15


def test_rotated_photos_with_no_points_and_cropped_photos_are_refused(walk, tmp_path):
    rotated = edited(walk, tmp_path / "rotated", lambda image: image.rotate(90, expand=True))
    (rotated / "sparse/0/points3D.txt").write_text("")
    cropped = edited(walk, tmp_path / "cropped", lambda image: image.crop((40, 0, 280, 240)))
    for capture, cause in ((rotated, "rotated after posing"), (cropped, "cropped or stretched")):
        with pytest.raises(ImpastoError, match=cause):
            api.train(capture, tmp_path / "run", SHORT)
        assert not (tmp_path / "run").exists()


def test_photos_that_are_all_upside_down_are_turned_back_without_points(capture, tmp_path):
    capture = edited(capture, tmp_path / "capture", lambda image: image.rotate(180))
    (capture / "sparse/0/points3D.txt").write_text("")
    manifest, _, _ = trained(capture, tmp_path / "run")
    assert [photo.turns for photo in manifest.train] == [2] * 24


def test_clear_photos_speak_for_an_unclear_one_but_not_for_its_mask(walk, tmp_path):
    capture = edited(walk, tmp_path / "capture", lambda image: image.rotate(180))
    Image.new("RGB", (320, 240), "grey").save(capture / "images/00.png")
    (capture / "masks").mkdir()
    Image.new("L", (320, 240), 255).save(capture / "masks/03.png")
    manifest, _, notes = trained(capture, tmp_path / "run", replace(SHORT, test_every=12))
    assert [photo.turns for photo in manifest.test + manifest.train] == [2] * 11
    assert "whether their masks were: 03.png" in notes


def test_a_few_cropped_photos_are_left_out(walk, tmp_path):
    capture = read_capture(edited(walk, tmp_path / "c", lambda i: i.crop((0, 0, 240, 240)), WRONG))
    assert len(capture.train) == 9 and "3 cropped or stretched" in capture.warnings[0]


@pytest.mark.parametrize("names", [None, WRONG[:1]])
def test_alpha_that_is_opaque_everywhere_counts_as_none(walk, tidy, tmp_path, names):
    capture = edited(walk, tmp_path / "capture", lambda image: image.convert("RGBA"), names)
    manifest, colours, _ = trained(capture, tmp_path / "run")
    assert manifest.config.data.background == (0, 0, 0) and torch.equal(colours, tidy[1])


def test_photos_that_the_model_does_not_list_are_named(walk, tmp_path):
    capture = shutil.copytree(walk, tmp_path / "capture")
    (capture / "images/later").mkdir()
    for name in ("added.png", "later/added.png", "00_depth_0001.png"):
        shutil.copy(capture / "images/00.png", capture / "images" / name)
    (warning,) = read_capture(capture).warnings
    assert "2 more photos" in warning and "images/added.png" in warning and "later/" in warning


@pytest.mark.parametrize("change", ["photo", "mask"])
def test_a_replaced_photo_is_refused_by_resume_and_eval(walk, tmp_path, change):
    capture = shutil.copytree(walk, tmp_path / "capture")
    (capture / "masks").mkdir()
    Image.new("L", (320, 240), 255).save(capture / "masks/03.png")
    api.train(capture, tmp_path / "run", SHORT)
    shutil.copy(
        capture / "images/04.png", capture / f"{'images' if change == 'photo' else 'masks'}/03.png"
    )
    with pytest.raises(ImpastoError, match=r"03\.png or its mask has changed"):
        api.train(capture, tmp_path / "run", resume=True)
    with pytest.raises(ImpastoError, match=r"03\.png or its mask has changed"):
        api.evaluate(tmp_path / "run")


def test_a_run_with_no_digests_matches_its_photos_to_its_thumbnails(walk, tmp_path):
    capture = shutil.copytree(walk, tmp_path / "capture")
    run = api.train(capture, tmp_path / "run", SHORT).folder
    before, fields = api.evaluate(run, sheets=False), json.loads((run / "run.json").read_text())
    fields["digests"] = {}  # 0.1.0 stored none
    (run / "run.json").write_text(json.dumps(fields))
    for name, way in zip(WRONG, ("ROTATE_180", "FLIP_TOP_BOTTOM", "FLIP_LEFT_RIGHT"), strict=True):
        Image.open(walk / "images" / name).transpose(Image.Transpose[way]).save(
            capture / "images" / name
        )
    assert api.evaluate(run, sheets=False).psnr == pytest.approx(before.psnr, abs=0.01)
    shutil.copy(walk / "images/01.png", capture / "images/00.png")
    with pytest.raises(ImpastoError, match=r"00\.png has changed"):
        api.train(capture, run, resume=True)


def test_photos_that_memory_does_not_hold_are_read_ahead_to_the_same_result(
    walk, tidy, tmp_path, monkeypatch
):
    ahead, prefetch = [], ReadAheadViews.prefetch
    monkeypatch.setattr(ReadAheadViews, "prefetch", lambda *given: ahead.append(prefetch(*given)))
    monkeypatch.setattr("impasto.train.runner.memory_for_photos", lambda workers: 100_000)
    assert torch.equal(trained(walk, tmp_path)[1], tidy[1]) and len(ahead) == SHORT.steps
