import shutil
import threading

import numpy as np
import pytest
import torch
from PIL import Image

from impasto import TrainOptions, api
from impasto.data.read import read_capture
from impasto.run.folder import Run
from impasto.train.distractors.detection import SIDE
from impasto.train.distractors.method import MASKS
from impasto.train.events import Notice, Stepped

OPTIONS = TrainOptions(steps=700, test_every=8, max_gaussians=3000)


def tensors_of(folder):
    return Run.open(folder).load_shards()[0][0].tensors


@pytest.fixture(scope="module")
def crowded(capture, tmp_path_factory):
    """A figure stands somewhere in every other photo. Also returns where."""
    copy, random = (
        shutil.copytree(capture, tmp_path_factory.mktemp("crowded") / "capture"),
        np.random.default_rng(0),
    )
    photos = read_capture(copy, 8).train
    truth = np.zeros((len(photos), SIDE, SIDE), bool)
    for photo, own in zip(photos[::2], truth[::2], strict=True):
        pixels, top, left = (
            np.array(Image.open(photo.path)),
            3 * random.integers(5, 9),
            random.integers(6, 46),
        )
        pixels[top : top + 24, left : left + 12] = 250, 20, 240
        own[top * 4 // 3 : top * 4 // 3 + 32, left : left + 12] = True
        Image.fromarray(pixels).save(photo.path)
    return copy, truth


def test_passers_by_are_left_out_and_their_photos_are_not(crowded, run, tmp_path):
    (capture, truth), events = crowded, []
    trained = api.train(capture, tmp_path / "with", OPTIONS, listener=events.append)
    assert not [event for event in events if isinstance(event, Notice)]
    masks = tensors_of(tmp_path / "with")[MASKS].numpy()
    assert masks[truth].mean() > 0.85 and masks[~truth].mean() < 0.06
    assert any("Passers-by" in line for line in trained.advice)
    api.train(capture, tmp_path / "without", OPTIONS, overrides={"distractors": None})
    clean, robust, naive = (
        api.evaluate(f, sheets=False).psnr for f in (run, *sorted(tmp_path.iterdir()))
    )
    assert robust > max(clean - 0.7, naive + 0.5)


def test_a_still_scene_has_none(run):
    assert tensors_of(run)[MASKS].float().mean() < 0.005


def test_a_field_leaves_them_out_too(crowded, tmp_path, small_batches):
    options = TrainOptions(method="nerf", steps=610, test_every=8, hash_bits=13)
    api.train(crowded[0], tmp_path, options, overrides={"distractors.first_views": 150})
    masks, truth = tensors_of(tmp_path)[MASKS].numpy(), crowded[1]
    assert masks[truth].mean() > 0.5 and masks[~truth].mean() < 0.06


def test_masks_resume_exactly(crowded, tmp_path):
    options, stop = TrainOptions(steps=170, test_every=8, max_gaussians=2000), threading.Event()
    settings = {"overrides": {"distractors": {"first_views": 42, "searches": 1, "until": 1}}}

    def interrupt(event):
        if isinstance(event, Stepped) and event.step == 60:
            stop.set()

    api.train(crowded[0], tmp_path / "whole", options, **settings)
    api.train(crowded[0], tmp_path / "halted", options, listener=interrupt, stop=stop, **settings)
    assert tensors_of(tmp_path / "halted")[MASKS].any()
    api.train(crowded[0], tmp_path / "halted", resume=True)
    whole, halted = (tensors_of(tmp_path / name) for name in ("whole", "halted"))
    assert all(torch.equal(whole[name], halted[name]) for name in whole)
