import time
from dataclasses import replace
from functools import partial
from itertools import count

import pytest
import torch

from impasto import TrainOptions, api
from impasto.run.folder import Run
from impasto.splat.config import LmConfig
from impasto.train.events import Notice
from support.resuming import checkpoint_after_stops

OPTIONS = TrainOptions(steps=1000, max_gaussians=1500, optimizer="lm")


def lm_state(folder):
    return Run.open(folder).load_shards()[0][0].values["lm"]


def notices(events):
    return [e.text for e in events if isinstance(e, Notice) and "Levenberg" in e.text]


@pytest.mark.parametrize("changes", [{}, {"exposure": True, "refine_poses": True}], ids=str)
def test_it_fits_the_photos_better_than_adam_left_them(capture, tmp_path, changes):
    options = replace(OPTIONS, **changes)
    alone = replace(options, optimizer="adam", steps=round(LmConfig.adam_share * options.steps))
    events = []
    both, first = (
        api.train(capture, tmp_path / o.optimizer, o, listener=events.append).folder
        for o in (options, alone)
    )
    assert lm_state(both)["iterations"] >= 1 and notices(events) == []
    assert api.evaluate(both, sheets=False).psnr > api.evaluate(first, sheets=False).psnr + 0.3


def test_resuming_in_the_middle_of_an_iteration_gives_the_same_bytes(capture, tmp_path):
    whole = checkpoint_after_stops(capture, tmp_path / "whole", OPTIONS)
    first = round(LmConfig.adam_share * OPTIONS.steps)
    stops = first, first + 30, first + 31, OPTIONS.steps - 40
    assert checkpoint_after_stops(capture, tmp_path / "stopped", OPTIONS, stops) == whole


def test_it_takes_a_whole_run_after_init_and_ends_by_the_clock(capture, run, tmp_path, monkeypatch):
    monkeypatch.setattr(time, "monotonic", partial(next, count(0, 0.002)))
    options = TrainOptions(time_budget=4, optimizer="lm", init=run, test_every=8)
    assert api.train(capture, tmp_path, options, began=0).finished
    assert 3 < time.monotonic() < 4
    assert lm_state(tmp_path)["iterations"] >= 1


def test_a_run_too_short_for_every_photo_still_finishes_an_iteration(capture, run, tmp_path):
    api.train(capture, tmp_path, TrainOptions(steps=18, optimizer="lm", init=run))
    assert lm_state(tmp_path)["iterations"] >= 1


def test_a_run_that_accepts_no_step_says_so(capture, run, tmp_path):
    api.train(
        capture,
        tmp_path,
        TrainOptions(steps=2, optimizer="lm", init=run),
        listener=(events := []).append,
    )
    for before, after in zip(
        *(api.load_scene(f).gaussians() for f in (run, tmp_path)), strict=True
    ):
        assert torch.equal(before.sort(dim=0).values, after.sort(dim=0).values)  # rows may move
    (notice,) = notices(events)
    assert "accepted no step" in notice
