"""Whole runs on tiny captures: what they learn, and what they refuse."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from impasto import ImpastoError, RenderOptions, TrainOptions
from impasto.api import evaluate, export, load_scene, train
from impasto.data.read import read_capture
from impasto.splat.formats.table import read_splat_file
from impasto.train.events import Notice, Stepped
from support.captures import blender_capture, moved_capture

OPTIONS = TrainOptions(steps=700, test_every=8, max_gaussians=3000)  # as in the `run` fixture


def psnr_of(run):
    return evaluate(run, sheets=False).psnr


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"density": "mcmc"},
        {"antialiased": True},
        {"sh_degree": 0},
        {"batch_size": 3, "steps": 300},
        {"batch_size": 2, "steps": 400, "density": "mcmc"},
    ],
    ids=str,
)
def test_training_fits_held_out_views_and_grows_to_the_cap(capture, tmp_path, changes):
    events = []
    train(capture, tmp_path, replace(OPTIONS, **changes), listener=events.append)
    counts = [event.figures["gaussians"] for event in events if isinstance(event, Stepped)]
    assert counts[0] == 1500 and max(counts) == 2900  # which leaves room for the backdrop
    assert 2900 < len(load_scene(tmp_path).gaussians().means) <= 3000
    assert psnr_of(tmp_path) > 23


def test_held_out_photos_are_never_fitted(capture, run, tmp_path):
    copy = shutil.copytree(capture, tmp_path / "capture")
    for photo in read_capture(copy, 8).test:
        Image.new("RGB", (64, 48), "red").save(photo.path)
    train(copy, tmp_path / "run", OPTIONS)
    assert torch.equal(load_scene(tmp_path / "run").gaussians().sh, load_scene(run).gaussians().sh)


def test_images_with_alpha_and_no_points_train_to_a_cut_out(tmp_path):
    capture = blender_capture(tmp_path / "capture")
    train(capture, tmp_path / "run", TrainOptions(steps=600))
    evaluation = evaluate(tmp_path / "run")
    assert evaluation.split == "test" and evaluation.psnr > 30
    photo = read_capture(capture).test[0]
    alpha = load_scene(tmp_path / "run").render(photo.camera, RenderOptions()).alpha
    assert np.abs(alpha.numpy() - np.array(Image.open(photo.path))[..., 3] / 255).mean() < 0.02


@pytest.mark.parametrize(("scale", "shift"), [(1, 5e6), (1e-3, 0), (1e3, 0)])
def test_the_captures_units_and_origin_do_not_matter(capture, run, tmp_path, scale, shift):
    moved = moved_capture(capture, tmp_path / "capture", scale, np.array([shift, -shift, 0]))
    train(moved, tmp_path / "run", OPTIONS)
    assert psnr_of(tmp_path / "run") == pytest.approx(psnr_of(run), abs=0.7)

    exported = export(tmp_path / "run", tmp_path / "scene.ply")
    file = read_splat_file(exported.path)
    assert file.offset == pytest.approx((shift, -shift, 0))
    assert file.gaussians.means.median(dim=0).values.norm() < 2 * scale
    assert (exported.sidecar is not None) == bool(shift)
    if shift:
        assert json.loads(exported.sidecar.read_text()) == {"offset": list(file.offset)}


@pytest.mark.parametrize("through_a_file", [False, True])
def test_init_carries_on_from_a_finished_scene(capture, run, tmp_path, through_a_file):
    source = export(run, tmp_path / "scene.ply").path if through_a_file else run
    events, options = [], TrainOptions(steps=300, test_every=8, init=source)
    train(capture, tmp_path / "more", options, listener=events.append)
    assert next(e for e in events if isinstance(e, Stepped)).figures["psnr"] > psnr_of(run)
    assert psnr_of(tmp_path / "more") > psnr_of(run)


def test_init_says_what_it_drops_to_fit_the_options(capture, run, tmp_path):
    events, options = [], TrainOptions(steps=1, init=run, max_gaussians=500, sh_degree=1)
    train(capture, tmp_path, options, listener=events.append)
    assert load_scene(tmp_path).gaussians().sh.shape == (500, 4, 3)
    assert len([event for event in events if isinstance(event, Notice)]) == 2


def test_init_from_a_scene_somewhere_else_is_refused(capture, run, tmp_path):
    moved = moved_capture(capture, tmp_path / "capture", 1, np.array([0, 1e4, 0]))
    file = export(run, tmp_path / "scene.ply").path
    with pytest.raises(ImpastoError, match="own coordinates"):
        train(moved, tmp_path / "run", TrainOptions(steps=1, init=file))
    assert not (tmp_path / "run").exists()


def test_the_logs_hold_a_falling_loss(capture, tmp_path):
    train(capture, tmp_path, TrainOptions(steps=120), tensorboard=True)
    lines = [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()]
    assert [line["step"] for line in lines] == [50, 100, 120]
    assert lines[-1]["loss"] < lines[0]["loss"] and lines[-1]["progress"] == 1
    board = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("train/loss")
    assert [event.value for event in board] == pytest.approx([line["loss"] for line in lines])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"time_budget": 5}, "Give only one"),
        ({"steps": None, "time_budget": float("nan")}, "seconds above zero"),
        ({"steps": 0}, "--steps is 0"),
        ({"max_gaussians": -1}, "--max-gaussians is -1"),
        ({"sh_degree": 4}, "Choose from: 0, 1, 2, 3"),
        ({"background": "plaid"}, "not a colour"),
        ({"init": "nowhere.ply"}, "does not exist"),
    ],
)
def test_bad_options_are_refused_before_anything_is_written(capture, tmp_path, changes, message):
    with pytest.raises(ImpastoError, match=message):
        train(capture, tmp_path / "run", replace(OPTIONS, **changes))
    assert not (tmp_path / "run").exists()
