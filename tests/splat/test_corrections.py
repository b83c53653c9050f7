"""Captures that were spoiled in ways that the corrections are meant to undo."""

import shutil
import threading

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

from impasto import TrainOptions, api
from impasto.data.read import read_capture
from impasto.demo.colmap_writer import write_text_model
from impasto.run.folder import Run
from impasto.train.evaluation.exposure import log_gains_in
from impasto.train.events import Stepped
from support.captures import blender_capture

OPTIONS = {"steps": 900, "test_every": 8, "max_gaussians": 3000}


def trained(capture, folder, overrides=None, **options):
    api.train(capture, folder, TrainOptions(**OPTIONS, **options), overrides=overrides)
    return api.evaluate(folder, sheets=False).psnr, Run.open(folder).load_shards()[0][0].tensors


def test_exposures_are_learned_and_average_to_nothing(capture, tmp_path, small_batches):
    copy = shutil.copytree(capture, tmp_path / "capture")
    photos = read_capture(copy, 8).train
    gains = np.random.default_rng(0).normal(0, 0.2, (len(photos), 3))
    gains -= gains.mean(axis=0)
    for photo, gain in zip(photos, gains, strict=True):
        pixels = np.asarray(Image.open(photo.path)) * np.exp(gain)
        Image.fromarray(pixels.round().clip(0, 255).astype("u1")).save(photo.path)
    psnr, tensors = trained(copy, tmp_path / "with")
    learned = tensors["parts.corrections.exposure.state"][0].numpy()
    assert np.corrcoef(learned.ravel(), gains.ravel())[0, 1] > 0.8
    np.testing.assert_allclose(learned.mean(axis=0), 0, atol=1e-12)
    assert psnr > trained(copy, tmp_path / "without", exposure=False)[0] + 1
    api.train(copy, tmp_path / "again", TrainOptions(steps=1, init=tmp_path / "with", elastic=True))
    measured = log_gains_in(Run.open(tmp_path / "again").load_shards()[0][0])
    assert np.abs(measured - learned).mean() < 0.2 * np.abs(learned).mean()
    field = TrainOptions(method="nerf", steps=250, test_every=8, hash_bits=13)
    api.train(copy, tmp_path / "field", field)
    learned = log_gains_in(Run.open(tmp_path / "field").load_shards()[0][0])
    assert np.corrcoef(learned.ravel(), gains.ravel())[0, 1] > 0.8


def test_poses_move_back_towards_the_truth(capture, tmp_path):
    copy = shutil.copytree(capture, tmp_path / "capture")
    read = read_capture(copy, 8)
    turns = np.random.default_rng(0).normal(0, 0.008, (len(read.train), 3)) * [1, 1, 0]
    for photo, turn in zip(read.train, turns, strict=True):
        pose = photo.camera.camera_from_world
        pose[:] = Rotation.from_rotvec(turn).as_matrix() @ pose
    cameras = {photo.name: photo.camera for photo in read.train + read.test}
    write_text_model(copy / "sparse/0", cameras, read.seeds)
    psnr, tensors = trained(copy, tmp_path / "with")
    learned = tensors["parts.corrections.pose.state"][0].numpy()
    assert np.corrcoef(learned[:, :2].ravel(), turns[:, :2].ravel())[0, 1] < -0.6
    np.testing.assert_allclose(learned.mean(axis=0), 0, atol=1e-12)
    assert psnr > trained(copy, tmp_path / "without", {"splat.corrections.pose": None})[0]


@pytest.mark.parametrize("wander", [0, 0.15])
def test_a_cut_out_subject_learns_exposure_only_if_that_plainly_varies(tmp_path, wander):
    capture, random = blender_capture(tmp_path / "capture"), np.random.default_rng(0)
    for path in sorted((capture / "train").iterdir()):
        pixels = np.asarray(Image.open(path)) * np.exp(
            random.normal(0, wander) * np.array([1, 1, 1, 0])
        )
        Image.fromarray(pixels.round().clip(0, 255).astype("u1")).save(path)
    api.train(capture, tmp_path / "run", TrainOptions(steps=300, max_gaussians=500))
    assert log_gains_in(Run.open(tmp_path / "run").load_shards()[0][0]).any() == bool(wander)


def test_right_poses_are_left_alone(run):
    assert not Run.open(run).load_shards()[0][0].tensors["parts.corrections.pose.state"].any()


@pytest.mark.parametrize("batch_size", [1, 2])
def test_corrections_resume_exactly(capture, tmp_path, batch_size):
    options = TrainOptions(steps=60, exposure=True, refine_poses=True, batch_size=batch_size)
    stop = threading.Event()

    def interrupt(event):
        if isinstance(event, Stepped) and event.step == 30:
            stop.set()

    api.train(capture, tmp_path / "whole", options)
    api.train(capture, tmp_path / "halted", options, listener=interrupt, stop=stop)
    api.train(capture, tmp_path / "halted", resume=True)
    whole, halted = (
        Run.open(tmp_path / n).load_shards()[0][0].tensors for n in ("whole", "halted")
    )
    assert all(torch.equal(whole[name], halted[name]) for name in whole)


def test_what_a_mask_hides_is_neither_learned_nor_scored(capture, tmp_path):
    scores = []
    for paint in (0, 255):
        copy = shutil.copytree(capture, tmp_path / f"capture-{paint}")
        (copy / "masks").mkdir()
        for index, path in enumerate(sorted((copy / "images").iterdir())):
            pixels, mask = np.array(Image.open(path)), np.ones((48, 64), bool)
            mask[10:30, 2 * index : 2 * index + 14] = False
            pixels[~mask] = paint
            Image.fromarray(pixels).save(path)
            Image.fromarray(mask).save(copy / "masks" / f"{path.name}.png")
        scores.append(trained(copy, tmp_path / f"run-{paint}")[0])
    assert min(scores) > 22 and scores[0] == pytest.approx(scores[1], abs=0.4)
