"""What the GPU job does when things go wrong, and what the stand-in device cannot show."""

import importlib
import json
import math
import os
import re
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import gpu
import numpy as np
import pytest
from gpu_job import processes, speed, train
from gpu_job.choosing import choose
from gpu_job.device import scenes
from gpu_job.device.trainer import activity_in
from gpu_job.part import Part
from gpu_job.processes import Failure, OutOfTime
from gpu_job.report import Report
from gpu_job.sanitizer import sanitise
from gpu_job.sizes import BLENDING, FULL, describe
from PIL import Image

from impasto import ImpastoError
from impasto.cuda.tuning import Tuning
from impasto.data.read import read_capture
from impasto.demo.moving_capture import make_moving_capture
from support.captures import blender_capture

MACHINE = {"name": "a GPU", "stand_in": False, "facts": {}}
# Answers with its last argument, unless that asks for trouble.
WORKER = f"""
import json, os, sys, time
for line in sys.stdin:
    name, *arguments = json.loads(line)
    if name == "crash":
        print("illegal memory access", file=sys.stderr, flush=True)
        os.abort()
    if name == "hang":
        time.sleep(600)
    print(json.dumps(arguments[-1] if arguments else {MACHINE!r}), flush=True)
"""


def test_the_job_survives_a_crash_a_hang_and_its_own_fault_and_then_fails(tmp_path, monkeypatch):
    out, seen = tmp_path / "report.md", []

    def troubled(part):
        for name, seconds in (("crash", 30), ("hang", 0.5), ("late", -1), ("fine", 30)):
            with part.item(name):
                part.report.add(part.call(seconds, name, f"The answer to {name}."))
        seen.append(out.read_text())
        raise KeyError("a fault")

    monkeypatch.setattr(processes, "WORKER", (sys.executable, "-c", WORKER))
    monkeypatch.setattr(gpu, "PARTS", {"check": troubled, "train": lambda part: None})
    monkeypatch.setattr(gpu.signal, "signal", lambda *arguments: None)
    assert gpu.main(["--out", str(out)]) == 1
    assert "cut off" in seen[0] and "The answer to fine." in seen[0]
    report = out.read_text()
    for text in (
        "crash**, as it ended with Aborted",
        "illegal memory access",
        "hang**, as it had not ended",
        "late**, as there was no time left",
        "KeyError: 'a fault'",
    ):
        assert text in report
    assert report.count("Nothing failed") == 1 and "cut off" not in report
    assert "not from a GPU" not in report
    assert gpu.main(["train", "--out", str(out)]) == 0


def test_a_process_that_overruns_is_ended_with_all_that_it_started(monkeypatch):
    stubborn = (
        "import signal, subprocess, time; signal.signal(signal.SIGINT, signal.SIG_IGN); "
        "print(subprocess.Popen(['sleep', '600'], process_group=0).pid, flush=True); "
        "time.sleep(600)"
    )
    monkeypatch.setattr(processes, "GRACE", 0.1)
    process = processes.Process([sys.executable, "-c", stubborn], os.environ, stdout=-1)
    status = Path("/proc", process.child.stdout.readline().decode().strip(), "stat")
    process.end()
    assert process.child.returncode == -9
    for _ in range(1000):
        try:
            if status.read_text().split()[2] == "Z":
                return
        except OSError:
            return
        time.sleep(0.01)
    pytest.fail("its child lives on")


def test_a_command_that_overruns_or_fails_raises():
    with pytest.raises(OutOfTime):
        processes.run(["sleep", "600"], os.environ, 0.1)
    with pytest.raises(Failure, match="status 3") as caught:
        processes.run(["sh", "-c", "echo why >&2; exit 3"], os.environ, 30)
    assert caught.value.log == "why\n"


RAN = """echo '{"kernels_run": 9}';"""


@pytest.mark.parametrize(
    ("script", "verdict"),
    [
        (f"{RAN} echo '========= ERROR SUMMARY: 0 errors'", "clean"),
        (f"{RAN} echo '========= RACECHECK SUMMARY: 0 hazards displayed'", "clean"),
        (f"{RAN} echo '========= RACECHECK SUMMARY: 10 hazards displayed'", None),
        (f"{RAN} echo '========= ERROR SUMMARY: 2 errors'; exit 1", None),
        ("echo '========= ERROR SUMMARY: 0 errors'", None),
        ("echo '========= Error: Device not supported'; exit 1", "not run: .* does not support"),
    ],
)
def test_only_a_sanitiser_that_ran_the_kernels_and_found_nothing_is_clean(
    tmp_path, script, verdict
):
    environment = {"PATH": str(tmp_path), "CUDA_HOME": str(tmp_path)}
    assert "not installed" in sanitise("memcheck", environment, 30, "a.b")
    heard = """read call; [ "$call $PYTORCH_NO_CUDA_MEMORY_CACHING $2" = '["a.b"] 1 memcheck' ]"""
    (tool := tmp_path / "compute-sanitizer").write_text(f"#!/bin/sh\n{heard} || exit 9\n{script}")
    tool.chmod(0o755)
    if verdict is None:
        with pytest.raises(Failure, match=r"status 1|not clean|did not run"):
            sanitise("memcheck", environment, 30, "a.b")
    else:
        assert re.match(verdict, sanitise("memcheck", environment, 30, "a.b"))


@pytest.mark.parametrize(
    ("times", "best"),
    [
        ({"usual": [1, 10], "other": [0.97, 9.7]}, "usual"),
        ({"usual": [1, 10], "other": [0.9, 9], "third": [0.8, 9]}, "third"),
        ({"usual": [1, 10], "other": [1.2, 5]}, "usual"),
        ({"other": [2, 20], "third": [3, 20]}, "other"),
        ({}, None),
    ],
)
def test_only_a_clear_gain_replaces_a_sound_default(times, best):
    assert choose("usual", times) == best


def test_a_fast_kernel_that_is_wrong_is_never_kept(tmp_path):
    *_, right, wrong_when_large, wrong = BLENDING
    calls = []

    def call(seconds, function, *arguments):
        calls.append((function, *arguments))
        if function == "conformance.worst_errors":
            return {"blend": float("nan") if arguments[0] == wrong else 0}
        if function == "alternatives.blending":
            special = {describe(right): (0.5, 0), describe(wrong_when_large): (0.1, 1)}
            return [special.get(describe(tuning), (1, 0)) for tuning in arguments[1]]
        return None

    job = SimpleNamespace(
        report=Report(tmp_path / "a.md"), sizes=FULL, patience=1, worker=SimpleNamespace(call=call)
    )
    part = Part(job, {"tolerance": 0.01, "defaults": BLENDING[0]}, math.inf)
    speed._choose(part, BLENDING, speed._blending)
    assert calls[-1] == ("alternatives.keep", right) and wrong not in calls[-2][2]
    assert job.report.text().count("| **failed** |") == 2 and part.failures


def test_the_doctor_says_whether_the_tuning_was_measured(monkeypatch):
    kernels = SimpleNamespace(tuning=Tuning())
    monkeypatch.setattr(
        importlib.import_module("impasto.api.doctor").backend, "current_gpu", lambda: None
    )
    monkeypatch.setattr(
        importlib.import_module("impasto.api.doctor").backend,
        "kernels_for",
        lambda *a, **k: kernels,
    )
    assert "the default tuning" in importlib.import_module("impasto.api.doctor")._check_gpu()
    kernels.tuning = Tuning(segment=1024)
    assert re.search(
        r"measured on this GPU .*segment=1024",
        importlib.import_module("impasto.api.doctor")._check_gpu(),
    )


def test_the_gpus_activity_counts_overlaps_once_and_leaves_out_the_host():
    spans = [
        ("kernel", 0, 400),
        ("gpu_memcpy", 100, 100),
        ("kernel", 300, 200),
        ("kernel", 900, 100),
    ]
    events = [{"cat": kind, "ts": 5000 + start, "dur": length} for kind, start, length in spans]
    host = [{"cat": "cuda_runtime", "ts": 0, "dur": 9000}, {"ph": "M"}]
    wanted = {"kernels": 1.5, "copies": 0.5, "busy": 0.3, "idle": 0.4}
    assert activity_in(events + host, 2) == pytest.approx(wanted)
    assert activity_in(host, 2) is None


def test_the_full_plan_has_the_standard_runs():
    still = {"photos": 9, "width": 9, "height": 9, "moves": False}
    given = [still, still | {"photos": 99}, still | {"photos": 20}, still | {"moves": True}]
    runs = {run.name: run for run in train.plan(given, FULL, gpus=2, has_gsplat=False)}
    assert tuple(runs) == train.NAMES
    assert (runs["default"].scene, runs["default"].options) == (still, ())
    assert (runs["long"].scene, runs["long"].options) == (given[1], ("--steps", "30000"))
    assert [name for name, run in runs.items() if run.obstacle] == ["gsplat"]


def assert_same_cameras(packed, original):
    for ours, theirs in zip(packed, original, strict=True):
        wanted = theirs.camera.resized(ours.camera.width, ours.camera.height)
        assert np.allclose(ours.camera.camera_from_world, wanted.camera_from_world)
        assert (ours.camera.fx, ours.camera.time) == pytest.approx((wanted.fx, wanted.time))


def test_scenes_are_shrunk_to_their_room_and_keep_their_cameras(walk, tmp_path):
    whole = scenes.pack([walk], tmp_path / "whole", ())[0]
    room = scenes.size_of(tmp_path / "whole") // 8
    shrunk = scenes.pack([walk], tmp_path / "shrunk", (), room)[0]
    assert room / 2 < scenes.size_of(tmp_path / "shrunk") <= room
    assert shrunk["width"] < whole["width"]
    packed = read_capture(tmp_path / "shrunk" / shrunk["name"])
    assert_same_cameras(packed.photos, read_capture(walk).photos)
    assert packed.seeds is not None and not packed.warnings
    with pytest.raises(ImpastoError, match="Give fewer scenes"):
        scenes.pack([walk], tmp_path / "none", (), 1000)


def test_packing_keeps_times_splits_alpha_and_masks_and_adds_the_kind_that_is_missing(tmp_path):
    given = blender_capture(tmp_path / "given", size=16)
    (given / "masks").mkdir()
    Image.linear_gradient("L").save(given / "masks" / "3.png")
    index = scenes.pack([given], tmp_path / "out", [("still", 2, 16), ("moving", 2, 16)])
    assert [(s["name"], s["moves"]) for s in index] == [("given", False), ("demo-moving", True)]
    assert json.loads((tmp_path / "out" / train.INDEX).read_text()) == index

    packed, original = read_capture(tmp_path / "out" / "given"), read_capture(given)
    assert_same_cameras(packed.test, sorted(original.test, key=lambda photo: photo.name))
    assert [sum(bool(p.mask) for p in c.photos) for c in (packed, original)] == [1, 1]
    assert Image.open(packed.train[0].path).mode == "RGBA"

    make_moving_capture(tmp_path / "moving", moments=2, width=16, height=12)
    moving = read_capture(tmp_path / "out" / "demo-moving", train.TEST_EVERY)
    assert_same_cameras(moving.test[:2], read_capture(tmp_path / "moving").test)
    assert not list((tmp_path / "out").rglob("*.ply"))
