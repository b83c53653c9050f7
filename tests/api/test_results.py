"""Scoring, exporting and rendering a finished run."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

from impasto import ImpastoError, RenderOptions, TrainOptions
from impasto.api import evaluate, export, load_scene, train
from impasto.core.arrays.splats import RasterSettings
from impasto.data.read import read_capture
from impasto.run.folder import Run
from impasto.run.pictures import sheet_name
from impasto.splat.formats.table import read_splat_file
from support.scenes import REFERENCE, doubled


@pytest.mark.parametrize("antialiased", [False, True])
def test_eval_agrees_with_the_reference_on_the_exported_file(capture, tmp_path, antialiased):
    options = TrainOptions(steps=150, test_every=8, max_gaussians=600, antialiased=antialiased)
    run = train(capture, tmp_path / "run", options).folder
    file = read_splat_file(export(run, tmp_path / "scene.ply").path)
    assert file.antialiased == antialiased
    for photo, score in zip(read_capture(capture, 8).test, evaluate(run).per_view, strict=True):
        lens = RasterSettings(photo.camera, Run.open(run).manifest.frame.near, 3, file.antialiased)
        splats = REFERENCE.project(doubled(file.gaussians), lens).splats
        image = REFERENCE.blend(splats, REFERENCE.bin_tiles(splats, 64, 0, 48), (0, 0, 0)).colour
        error = image.clamp(0, 1).permute(1, 2, 0).numpy() - np.array(Image.open(photo.path)) / 255
        assert score.name == photo.name
        assert score.psnr == pytest.approx(-10 * np.log10(np.mean(error**2)), abs=0.01)


def test_a_sheet_shows_the_photo_the_render_and_the_error(capture, run, tmp_path):
    copy = shutil.copytree(run, tmp_path / "run")
    evaluation = evaluate(copy)
    sheets = sorted(evaluation.sheets.glob("*.png"))
    photo, image, error = np.split(np.array(Image.open(sheets[1])).astype(int), 3, axis=1)
    assert len(sheets) == 3
    assert (photo == np.array(Image.open(read_capture(capture, 8).test[1].path))).all()
    assert np.corrcoef(np.abs(image - photo).sum(2).ravel(), error.sum(2).ravel())[0, 1] > 0.95
    assert json.loads((evaluation.sheets / "scores.json").read_text()) == evaluation.to_json()


def test_a_sheet_stays_in_its_folder_whatever_the_photo_is_called():
    assert sheet_name(3, "../../a b/é.jpg") == "0003-_a_b_jpg.png"


def test_eval_says_when_it_scored_training_views_and_at_what_size(capture, tmp_path):
    train(capture, tmp_path, TrainOptions(steps=2, resolution=32))
    evaluation = evaluate(tmp_path, sheets=False)
    assert (evaluation.split, len(evaluation.per_view)) == ("train", 24)
    assert evaluation.per_view[0].width == 32 and not (tmp_path / "eval").exists()
    assert evaluate(tmp_path, resolution=48, sheets=False).per_view[0].width == 48


def test_export_never_overwrites_unasked(run, tmp_path):
    (tmp_path / "scene.ply").write_text("mine")
    with pytest.raises(ImpastoError, match="--overwrite"):
        export(run, tmp_path / "scene.ply")
    with pytest.raises(ImpastoError, match="must end in"):
        export(run, tmp_path / "scene.obj")
    assert (tmp_path / "scene.ply").read_text() == "mine"
    export(run, tmp_path / "scene.ply", overwrite=True)
    export(tmp_path / "scene.ply", tmp_path / "again.PLY")
    assert (tmp_path / "again.PLY").read_bytes() == (tmp_path / "scene.ply").read_bytes()


def test_a_scene_knows_its_depth_its_bounds_and_its_controls(capture, run):
    scene, read = load_scene(run), read_capture(capture)
    camera = read.train[0].camera
    image = scene.render(camera, RenderOptions())
    pixels, depths, inside = camera.pixels_of(read.seeds.positions)
    x, y = pixels[inside].astype(int).T
    assert np.median(image.depth.numpy()[y, x] / depths[inside]) == pytest.approx(1, abs=0.15)

    low, high = scene.bounds()
    assert (low < 0).all() and (high[[0, 2]] > 0).all()
    assert scene.up == pytest.approx((0, -1, 0), abs=0.02)
    (control,) = scene.controls()
    flat = scene.render(camera, RenderOptions(controls={control.name: control.low}))
    assert not torch.equal(flat.colour, image.colour) and torch.equal(flat.alpha, image.alpha)
