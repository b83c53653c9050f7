"""The clock is a fake one, so nothing here depends on the machine's speed."""

import shutil
import time
from unittest import mock

import pytest

from impasto import ImpastoError, TrainOptions
from impasto.api import train
from impasto.core.config import Plan
from impasto.run.checkpoints import Position
from impasto.splat.sky.shell import CAP_A_DIRECTION
from impasto.splat.trainer import Trainer
from impasto.train.budget import Budget
from impasto.train.events import Started, Stepped


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    return now


def test_a_resumed_run_gets_what_was_left_of_its_time(clock):
    budget = Budget(Plan(None, 100.0, 512, 1000, (0, 0, 0)), Position(500, 0.75), began=995.0)
    assert budget.position(500).progress == 0.75
    assert budget.seconds_left(500, 0.01) == pytest.approx(20, abs=1)
    clock[0] += 10
    assert budget.position(600).progress == pytest.approx(0.875, abs=0.01)
    clock[0] += 10
    assert budget.position(700).finished


def test_a_time_budget_counts_loading_and_runs_the_whole_schedule(capture, tmp_path, clock):
    steps = []

    def tick(event):
        if isinstance(event, Stepped):
            steps.append(event)
            clock[0] += 0.05

    options = TrainOptions(time_budget=60, max_gaussians=2000)
    assert train(capture, tmp_path, options, listener=tick, began=clock[0] - 10).finished
    assert 1049 < clock[0] < 1050
    assert steps[len(steps) // 2].progress == pytest.approx(0.5, abs=0.01)
    assert max(step.figures["gaussians"] for step in steps) == 2000 - 2000 // CAP_A_DIRECTION


def test_a_budget_that_loading_uses_up_is_refused_and_replaces_no_run(
    capture, run, tmp_path, clock
):
    copy = shutil.copytree(run, tmp_path / "run")
    with pytest.raises(ImpastoError, match=r"take 10\.5 s here.*--time-budget 32 "):
        train(capture, copy, TrainOptions(time_budget=1), overwrite=True, began=990)
    assert (copy / "run.json").read_bytes() == (run / "run.json").read_bytes()


def test_a_resumed_run_takes_steps_however_long_it_took_to_load(clock):
    budget = Budget(Plan(None, 100.0, 512, 1000, (0, 0, 0)), Position(500, 0.9), began=900.0)
    assert budget.position(500).progress == 0.9
    assert budget.seconds_left(500, 0.01) == pytest.approx(1)


@pytest.mark.exhaustive
def test_a_gpus_default_time_counts_neither_loading_nor_the_first_step(
    capture, tmp_path, clock, emulated_gpu
):
    steps = []

    def tick(event):
        if isinstance(event, Stepped):
            steps.append(event.progress)
            clock[0] += 5
        elif isinstance(event, Started):
            assert event.plan.seconds == 15

    def compiling(*arguments):
        clock[0] += 0 if steps else 100
        return step(*arguments)

    step, options = Trainer.step, TrainOptions(max_gaussians=20, resolution=16)
    with mock.patch.object(Trainer, "step", compiling):
        assert train(capture, tmp_path, options, listener=tick, began=clock[0] - 100).finished
    assert steps == pytest.approx([0, 1 / 3, 2 / 3, 1])
