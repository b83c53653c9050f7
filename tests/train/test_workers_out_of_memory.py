"""One of two workers on the second device runs out of memory. Gloo stands in for NCCL."""

import pytest

from impasto import ImpastoError, TrainOptions
from impasto.ops import backend
from impasto.run.folder import Run
from impasto.splat import size_limits as size_limit
from impasto.train.config.request import Request
from impasto.train.events import Notice, Stepped
from impasto.train.job import Job
from impasto.train.runner import run_job
from support.captures import blender_capture
from support.device.scarcity import Scarcity
from support.device.second_device import DEVICE, SecondDevice
from support.emulator import emulated_kernels, library
from support.ranks import on_ranks


def short_of_memory(group, capture, folder):
    """First with no room for another refinement, and then with none for anything."""
    backend.why_no_gpu, backend.current_gpu = lambda: None, lambda: DEVICE
    backend.load_kernels, size_limit._SAMPLE = emulated_kernels, 8
    brisk, counts, notices = {"splat.refine.every": 2, "splat.floaters.cameras": 1}, [], []

    def listener(event):
        if isinstance(event, Notice):
            notices.append(event.text)
        if isinstance(event, Stepped):
            counts.append(event.figures["gaussians"])
            if not group.is_leader and event.step == 3:
                scarcity.fails = scarcity.allocations.__eq__
            if not group.is_leader and event.step == 9:
                scarcity.cap = 0

    request = Request.of(TrainOptions(steps=20, max_gaussians=200), overrides=brisk)
    job = Job(capture, folder, "cuda", "auto", request, listener=listener, checkpoint_seconds=0)
    with SecondDevice(), Scarcity() as scarcity, pytest.raises(ImpastoError) as failure:
        run_job(job, group)
    return counts, notices, str(failure.value)


@pytest.mark.exhaustive
def test_all_stop_growing_together_and_none_hangs_when_one_fails(tmp_path):
    capture = blender_capture(tmp_path / "capture", size=32)
    (capture / "transforms_test.json").replace(capture / "transforms_train.json")  # four views
    library()
    leader, other = on_ranks(2, short_of_memory, capture, tmp_path / "run")
    assert leader[0] == other[0] and leader[0][0] < leader[0][2] == leader[0][-1] < 200
    assert sum("ran out of memory at step 3" in text for text in leader[1]) == 1
    assert "keeps its last checkpoint" in other[2] and "Out of memory at step 9" in other[2]
    assert "Another worker has stopped" in leader[2]
    states, position = Run.open(tmp_path / "run").load_shards()
    assert position.step == 9 and all(state.values["full"] for state in states)
