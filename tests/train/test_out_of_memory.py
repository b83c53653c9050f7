"""The second device runs out of memory, at a chosen allocation or at a cap."""

import itertools
import json
from dataclasses import replace

import numpy as np
import pytest
import torch

from impasto import ImpastoError, TrainOptions
from impasto.api import train
from impasto.core.protocols import State
from impasto.core.system.out_of_memory import RepeatStepError, is_out_of_memory
from impasto.core.view import SeedPoints, View
from impasto.nerf.training.optimizer import FieldOptimizer
from impasto.ops.backend import CPU, kernels_for
from impasto.run.folder import CHECKPOINT, METRICS, Run
from impasto.splat.checkpoint import model_of
from impasto.splat.table import GaussianTable
from impasto.train.config import gpu_memory as footprint
from impasto.train.events import Notice, Stepped
from impasto.train.methods import splat_method
from impasto.train.prefetch import PrefetchedViews
from support.captures import blender_capture
from support.defaults import changed_defaults
from support.device.scarcity import Scarcity
from support.device.second_device import DEVICE
from support.parts import set_up, started
from support.resuming import stopping_at
from support.scenes import lens_for, noise

pytestmark = pytest.mark.exhaustive


class TwoPhotos:
    def __init__(self, points):
        self.cameras = [replace(lens_for(16, 12).camera, time=time) for time in (0.0, 1.0)]
        self._points = points

    def view(self, index, downscale=1.0):
        return View("", self.cameras[index], (255 * noise(index, 3, 12, 16).sigmoid()).byte())

    def seed_points(self):
        positions = noise(0, self._points, 3).double().numpy() / 9
        return SeedPoints(positions, np.full((self._points, 3), 99, np.uint8))


def about_to_refine(options, count, most):
    """Makes the same method again and again on the device. Its every step ends in a refinement."""
    views, often = TwoPhotos(count), {"splat.refine.every": 1, "splat.floaters.cameras": 1}
    state = started(views, CPU, often, max_gaussians=2 * count, **options).state()
    config, registry, setup = set_up(views, DEVICE, often, max_gaussians=most, **options)

    def make():
        saved = State({n: a.clone() for n, a in state.tensors.items()}, state.values)
        return splat_method(model_of(saved, config.splat, setup), registry, setup, views, saved)

    resident = PrefetchedViews(views, DEVICE)
    make().step(resident, 0.4, None)  # kernels are checked at their first use
    return make, resident


def rows_of(method):
    return {name: array.cpu().clone() for name, array in method.model.table.attributes.items()}


@pytest.mark.parametrize(
    ("changes", "every"),
    [({}, 1), ({"density": "mcmc"}, 11), ({"density": "steep"}, 23), ({"method": "dynamic"}, 151)],
    ids=str,
)
def test_a_step_leaves_a_sound_state_whichever_allocation_fails(
    emulated_gpu, monkeypatch, changes, every
):
    make, views = about_to_refine({"sh_degree": 0, **changes}, 20, 40)
    first, guard, entered = make().state(), GaussianTable.transaction, []

    def noting(table):
        entered.append(rows_of(method))
        return guard(table)

    monkeypatch.setattr(GaussianTable, "transaction", noting)
    places = set()
    for failing in itertools.count(0, every):
        method = make()
        entered.clear()
        try:
            with Scarcity(failing.__eq__) as scarcity:
                method.step(views, 0.4, None)
            break
        except RepeatStepError:
            state = method.state()
        assert state.values == first.values
        rows = {len(a) for name, a in state.tensors.items() if not name.startswith("parts.")}
        assert rows == {len(first.tensors["ids"])}
        assert all(array.cpu().isfinite().all() for array in state.tensors.values())
        for before in entered:
            torch.testing.assert_close(rows_of(method), before, rtol=0, atol=0)
        places.add(bool(entered))
        if failing % 10 == 0:
            assert method.step(views, 0.4, None)["gaussians"] == len(first.tensors["ids"])
            assert method.state().values == {**first.values, "step": 1, "full": True}
    assert not scarcity.failures and places == {False, True}
    assert len(method.model.table) > len(first.tensors["ids"])


@pytest.mark.parametrize(
    "changes", [{}, {"density": "mcmc", "sh_degree": 1}, {"method": "dynamic"}], ids=str
)
def test_the_footprint_is_a_little_over_what_refining_takes(emulated_gpu, monkeypatch, changes):
    monkeypatch.setattr("impasto.splat.size_limits._SAMPLE", 8)  # its distances are counted apart
    make, views = about_to_refine(changes, 1500, 1500)
    with Scarcity() as scarcity:
        method = make()
        method.model.table.gaussians.log_scales[:, 3:].clamp_(max=0)  # at worst, none is still
        count = method.step(views, 0.4, None)["gaussians"]
    assert 1 < footprint.bytes_a_gaussian(method.setup.config) * count / scarcity.peak < 1.4


@pytest.fixture
def ball(tmp_path, monkeypatch):
    """Four photos, and defaults that refine at every other one."""
    capture = blender_capture(tmp_path / "capture", size=16)
    (capture / "transforms_test.json").replace(capture / "transforms_train.json")
    monkeypatch.setattr("impasto.splat.size_limits._SAMPLE", 8)
    brisk = {"refine": {"every": 2, "max_growth": 0.15}, "floaters.cameras": 1}
    with changed_defaults({"splat": brisk, "nerf.samples": 4096}):
        yield capture


GROWING = TrainOptions(steps=20, max_gaussians=200)


def counts_of(events):
    return [event.figures["gaussians"] for event in events if isinstance(event, Stepped)]


def notices_of(events):
    return [e.text for e in events if isinstance(e, Notice) and "memory" in e.text]


def test_at_a_cap_growth_stops_for_good_and_the_run_finishes(ball, tmp_path, emulated_gpu):
    events, later, halting = [], [], stopping_at(9)

    def listener(event):
        events.append(event)
        halting["listener"](event)
        if isinstance(event, Stepped) and event.step == 2:
            scarcity.peak = 0
        if isinstance(event, Stepped) and event.step == 4:
            scarcity.cap = scarcity.peak
        if isinstance(event, Stepped) and event.step == 7:  # and once more, by chance
            scarcity.fails = (scarcity.allocations + 9).__eq__

    kernels_for(DEVICE)
    with Scarcity() as scarcity:
        train(ball, tmp_path / "run", GROWING, listener=listener, stop=halting["stop"])
    counts = counts_of(events)
    assert scarcity.failures == 2 and counts[0] < counts[3] == counts[-1] < 200
    assert notices_of(events) == [
        f"The GPU ran out of memory at step 5. Training goes on with the {counts[-1]} Gaussians "
        "that it has, and adds no more."
    ]
    assert train(ball, tmp_path / "run", resume=True, listener=later.append).finished
    assert set(counts_of(later)) == {counts[-1]} and not notices_of(later)


def failing_from(step, capture, folder, options, message):
    """No allocation succeeds after that step, so nor can one for saving."""

    def listener(event):
        if isinstance(event, Stepped) and event.step == step:
            scarcity.cap = 0

    with Scarcity() as scarcity, pytest.raises(ImpastoError, match=message):
        train(capture, folder, options, listener=listener)


def test_when_nothing_helps_no_step_is_lost_and_growth_can_resume(ball, tmp_path, emulated_gpu):
    message = r"at step 3\..*saved at that step.*lower --max-gaussians \(now 200\)"
    failing_from(3, ball, tmp_path / "run", GROWING, message)
    train(ball, tmp_path / "stopped", GROWING, **stopping_at(3))
    ours, theirs = ((tmp_path / name / CHECKPOINT).read_bytes() for name in ("run", "stopped"))
    assert ours == theirs
    assert json.loads((tmp_path / "run" / METRICS).read_text())["step"] == 3
    events = []
    assert train(ball, tmp_path / "run", resume=True, listener=events.append, device="cpu").finished
    assert counts_of(events)[-1] > counts_of(events)[0]


@pytest.mark.parametrize(
    ("options", "step", "remedy"),
    [
        (replace(GROWING, steps=6, optimizer="lm"), 5, "--max-gaussians"),
        (replace(GROWING, steps=6, elastic=True), 4, "--max-gaussians"),
        (TrainOptions(method="nerf", steps=3, hash_bits=6), 1, "--hash-bits"),
    ],
    ids=["lm", "elastic", "nerf"],
)
def test_other_methods_save_and_can_be_finished(
    ball, tmp_path, emulated_gpu, options, step, remedy
):
    failing_from(step, ball, tmp_path / "run", options, f"saved at that step.*{remedy}")
    assert Run.open(tmp_path / "run").load_shards()[1].step == step
    assert train(ball, tmp_path / "run", resume=True, device="cpu").finished


def test_a_field_that_runs_out_as_it_is_divided_can_be_finished(
    ball, tmp_path, emulated_gpu, monkeypatch
):
    def exhausted(*arguments):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr("impasto.nerf.training.method._PILOT_RAYS", 64)
    options = TrainOptions(method="nerf", steps=2, hash_bits=6, cells=2)
    with (
        monkeypatch.context() as patch,
        pytest.raises(ImpastoError, match="Out of memory at step 1"),
    ):
        patch.setattr(FieldOptimizer, "from_tensors", exhausted)
        train(ball, tmp_path / "run", options)
    assert train(ball, tmp_path / "run", resume=True, device="cpu").finished


def test_running_out_at_the_start_says_what_to_do_and_spoils_no_run(ball, tmp_path, emulated_gpu):
    train(ball, tmp_path / "old", GROWING, **stopping_at(1))
    with Scarcity(cap=0):
        with pytest.raises(ImpastoError, match=r"setting up.*lower --max-gaussians"):
            train(ball, tmp_path / "new", GROWING)
        with pytest.raises(ImpastoError, match=r"resuming.*keeps its last checkpoint"):
            train(ball, tmp_path / "old", resume=True)
    assert not (tmp_path / "new").exists()
    assert Run.open(tmp_path / "old").load_shards()[1].step == 1


def test_each_librarys_failure_is_recognised():
    assert is_out_of_memory(RuntimeError("CUDA error: out of memory"))
    assert is_out_of_memory(RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling"))
    assert not is_out_of_memory(RuntimeError("CUDA error: an illegal memory access"))
