"""Whole runs on several processes, and how they end when one does."""

import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from impasto import ExportOptions, ImpastoError, RenderOptions, TrainOptions, api
from impasto.run.folder import Run
from impasto.splat.formats.table import read_splat_file
from impasto.train.events import Started
from support.processes import children_of, is_alive, listening_addresses, wait_for
from support.resuming import stopping_at

pytestmark = pytest.mark.exhaustive

OPTIONS = TrainOptions(steps=700, test_every=8, max_gaussians=3000)  # those of the fixture `run`
SILENCE = 10  # seconds; a --worker-timeout that no step or checkpoint of a busy machine reaches


@pytest.fixture(scope="module")
def shared_run(capture, tmp_path_factory):
    """Begun alone, carried on by three, and finished by two."""
    folder = tmp_path_factory.mktemp("shared")
    for workers, step in ((1, 30), (3, 230), (2, None)):
        trained = api.train(
            capture, folder, OPTIONS, workers=workers, resume=workers > 1, **stopping_at(step)
        )
        assert (
            trained.steps == (step + (workers > 1) if step else 700)
            and len(Run.open(folder).load_shards()[0]) == workers
        )
    return folder


def test_workers_train_as_well_as_one_process(shared_run, run):
    ours, theirs = (api.evaluate(folder, sheets=False) for folder in (shared_run, run))
    assert ours.psnr > theirs.psnr - 1  # three tiny views; the benchmark has the close comparison
    counts = [len(shard.tensors["ids"]) for shard in Run.open(shared_run).load_shards()[0]]
    assert 2900 < sum(counts) == ours.gaussians <= 3000 and max(counts) <= 1.1 * min(counts) + 1
    assert [path.name for path in (shared_run / "shards").iterdir()] == ["700-of-2"]
    assert not children_of(os.getpid(), "impasto.api.worker")


def test_scoring_and_ply_export_never_join_the_shards(shared_run, tmp_path, monkeypatch):
    whole = api.load_scene(shared_run)
    joined = api.evaluate(shared_run, keep=1.0, sheets=False).psnr
    upright = ExportOptions(upright=True)
    right = api.export(shared_run, tmp_path / "right.ply", replace(upright, keep=1.0)).path
    assert api.export(shared_run, tmp_path / "a.spz").gaussians == len(whole.model.means)

    def refuse(*arguments):
        pytest.fail("the shards were joined")

    monkeypatch.setattr("impasto.splat.shards.pooled", refuse)
    assert api.evaluate(shared_run, sheets=False).psnr == pytest.approx(joined, abs=1e-4)
    back = read_splat_file(api.export(shared_run, tmp_path / "a.ply").path).gaussians
    assert all(map(torch.equal, back, whole.model))
    turned = read_splat_file(api.export(shared_run, tmp_path / "b.ply", upright).path).gaussians
    assert torch.allclose(turned.means, read_splat_file(right).gaussians.means, atol=1e-4)


def test_a_moving_scene_shards_from_another_run(moving_capture, moving_run, tmp_path):
    options = TrainOptions(method="dynamic", steps=300, max_gaussians=4100, init=moving_run)
    folder = api.train(moving_capture, tmp_path / "run", options, workers=2).folder
    ours, theirs = (api.evaluate(run, sheets=False) for run in (folder, moving_run))
    assert ours.psnr > theirs.psnr - 1 and 3900 < ours.gaussians <= 4100
    made = api.export(folder, tmp_path / "a.ply", ExportOptions(time=0.3))
    assert made.gaussians == len(api.load_scene(folder).gaussians({"time": 0.3}).means)


class Peeping:
    """Stands in for a viewer that draws after each step, and pauses once for longer than a worker
    may be silent. After step 20 it puts the leader's clock, and no other, an hour forward."""

    skipped = 0

    def training_begins(self, run, scene, history, stop):
        self.draw = lambda: scene().render(run.manifest.test[0].camera, RenderOptions()).colour

    def between_steps(self, event):
        self.last = self.draw()
        self.skipped = 3600 * (event.step >= 20)
        time.sleep(paused := (SILENCE + 1) * (event.step == 2))
        return paused

    def training_ends(self, finished):
        self.saved = self.draw()


def test_a_field_trains_by_the_clock_while_it_is_watched(capture, tmp_path, monkeypatch):
    options, events = TrainOptions(method="nerf", time_budget=900, test_every=8, hash_bits=10), []
    viewer, clock = Peeping(), time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: clock() + viewer.skipped)
    settings = {"viewer": viewer, "listener": events.append, "worker_timeout": SILENCE}
    trained = api.train(capture, tmp_path, options, workers=2, **settings)
    assert trained.finished and {s.values["step"] for s in Run.open(tmp_path).load_shards()[0]} == {
        trained.steps
    }
    assert [event.workers for event in events if isinstance(event, Started)] == [2]
    assert trained.steps == 22  # one more step reads the clock, and the group hears a step late
    assert torch.allclose(viewer.last, viewer.saved, atol=0.01)
    assert api.export_field(tmp_path, tmp_path / "a.nerf").cells == 2
    with pytest.raises(ImpastoError, match="needs a box"):
        api.train(capture, tmp_path, resume=True, workers=3)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"elastic": True}, "--elastic needs"),
        ({"optimizer": "lm"}, "lm needs"),
        ({"method": "nerf", "cells": 2}, "use --boxes"),
        ({"method": "nerf", "boxes": 1}, "needs a box"),
    ],
)
def test_what_cannot_be_shared_is_refused_at_once(capture, tmp_path, changes, reason):
    with pytest.raises(ImpastoError, match=reason):
        api.train(capture, tmp_path / "run", TrainOptions(**changes), workers=2)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("victim", "blow", "message"),
    [
        ("worker", signal.SIGKILL, "Worker 1 was ended by SIGKILL"),
        ("worker", signal.SIGSTOP, f"has not answered for {SILENCE} s"),
        ("leader", signal.SIGKILL, ""),
    ],
)
def test_one_death_ends_them_all(capture, tmp_path, victim, blow, message):
    timeout = SILENCE if blow == signal.SIGSTOP else 1000  # a death must be noticed without it
    flags = f"--steps 1000000 --max-gaussians 500 --workers 2 --worker-timeout {timeout}".split()
    command = [sys.executable, "-m", "impasto", "train", capture, "--out", tmp_path, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as leader:
        try:
            wait_for(lambda: Path(tmp_path, "metrics.jsonl").stat().st_size)
            (worker,) = children_of(leader.pid)
            addresses = listening_addresses(leader.pid) + listening_addresses(worker)
            assert addresses and all(address.is_loopback for address in addresses)
            os.kill(worker if victim == "worker" else leader.pid, blow)
            printed = leader.communicate(timeout=120)[1]
            wait_for(lambda: not is_alive(worker))
        finally:
            for pid in children_of(leader.pid):  # a stopped one cannot end by itself
                os.kill(pid, signal.SIGKILL)
            leader.kill()
    assert leader.returncode and message in printed and "Traceback" not in printed
    assert api.evaluate(tmp_path, sheets=False).gaussians > 0
