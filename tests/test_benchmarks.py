"""The benchmarks run at tiny sizes, and their figures agree with what the API measures.

Nothing here bounds a time.
"""

import importlib
import math
import re
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image

from impasto import TrainOptions, api
from impasto.cli import main
from impasto.data.read import read_capture
from impasto.run.folder import Run
from impasto.run.viewing.opened import OpenedScene
from support import room

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
BUDGET = "8"  # seconds; one that loading uses up on a busy machine would be refused
pytestmark = pytest.mark.exhaustive


def printed(script, *words):
    return subprocess.check_output([sys.executable, BENCHMARKS / script, *words], text=True)


def numbers(text, pattern=r"([\d.]+) dB"):
    found = [float(number.replace(",", "")) for number in re.findall(pattern, text)]
    assert found, text
    return found


def row(text, label):
    """The numbers after it, in the first row of a table that has this cell."""
    return numbers(text.split(f"| {label} |")[1].splitlines()[0], r"\d[\d,]*\.?\d*")


def psnr(run, **options):
    return pytest.approx(api.evaluate(run, sheets=False, **options).psnr, abs=0.006)


def corrected(run, **options):
    return pytest.approx(api.evaluate(run, sheets=False, **options).psnr_corrected, abs=0.006)


def test_a_budget_is_scored_as_eval_scores_it(capture, tmp_path):
    text = printed("splat.py", capture, "--budgets", BUDGET, "--runs", tmp_path)
    (run,) = tmp_path.iterdir()
    assert numbers(text) == [psnr(run), corrected(run)] and 15 < numbers(text)[0] < 40


def test_the_stages_of_a_step_add_up_to_it(capture, run):
    text = printed("step.py", capture, "--run", run)
    table = text[text.index("| `project` |") : text.index("| Whole step |")]
    stages = numbers(table, r"(?m)^\| [^|]+ \| ([\d.]+)")
    assert len(stages) >= 7 and sum(stages) == pytest.approx(
        row(text, "Whole step")[0], rel=0.5, abs=0.5
    )


def test_opensplat_gets_the_training_photos_and_every_point(capture, run, tmp_path):
    """A stand-in keeps the project that it is given, and answers with one of our own scenes."""
    binary, ply = tmp_path / "opensplat", api.export(run, tmp_path / "a.ply").path
    binary.write_text(
        f'#!/bin/sh\nfor last; do :; done\ncp -rL "$1" "{tmp_path}/given"\n'
        f'cp "{ply}" "${{last#--output=}}"\n'
    )
    binary.chmod(0o755)
    text = printed("race.py", capture, binary, "--budgets")
    assert row(text, "OpenSplat")[1] == psnr(ply, data=capture, test_every=8)
    given, whole = read_capture(tmp_path / "given"), read_capture(capture, 8)
    assert [photo.name for photo in given.photos] == [photo.name for photo in whole.train]
    assert len(given.seeds.positions) == len(whole.seeds.positions)


def test_haze_is_the_light_that_is_stopped_in_front_of_the_points(walk, tmp_path, monkeypatch):
    untidy = importlib.import_module("untidy")
    api.prepare(walk / "images", project := tmp_path / "project")
    api.train(project, run := tmp_path / "run", TrainOptions(steps=1, test_every=8))
    opened, cameras = OpenedScene.open(run), [p.camera for p in Run.open(run).manifest.test]
    monkeypatch.setattr(untidy.OpenedScene, "open", lambda run: opened)
    model = opened.scene().model
    model.opacity_logits[:] = -20
    assert untidy.haze(project, run) == 0
    # A veil that stops half the light, just before one of the two held-out cameras.
    depth = 2 * opened.scene().near
    model.means[0] = torch.tensor(cameras[0].eye + depth * cameras[0].rotation[2])
    model.log_scales[0], model.opacity_logits[0] = math.log(10 * depth), 0
    assert 0.1 < untidy.haze(project, run) <= 0.5


def test_spoiling_leaves_the_held_out_photos_alone(capture, tmp_path):
    copy = importlib.import_module("untidy").spoiled(capture, tmp_path / "copy")
    before, after = (read_capture(folder, 8) for folder in (capture, copy))
    errors = [
        np.abs(np.array(Image.open(a.path), float) - Image.open(b.path)).max()
        for a, b in zip(before.photos, after.photos, strict=True)
    ]
    assert min(errors[1 : len(before.train) : 2]) > 30 and max(errors[len(before.train) :]) == 0


def test_contention_is_measured_against_the_first_case(capture):
    rows = printed("contention.py", capture, "--steps", "50", "--rounds", "1").splitlines()[3:]
    assert len(rows) == 4 and rows[0].endswith("| 1.00 (1.00 to 1.00) |")


def test_scaling_multiplies_the_runs_gaussians_and_pixels(run):
    text, count = printed("scaling.py", run, "--factor", "4"), api.evaluate(run).gaussians
    assert numbers(text, r"\| ([\d,]+) \| \d+×") == [count, 4 * count] * 2
    assert numbers(text, r"(\d+)×") == [64, 64, 128, 128]
    assert all(0 <= share < 100 for share in numbers(text, r"(\d+)%"))


def test_both_pipelines_pose_the_photos(walk):
    text = printed("posing.py", walk / "images", "--pycolmap", "--steps", "0")
    assert row(text, "`impasto prepare`")[0] == 12 and row(text, "pycolmap's defaults")[0] > 6


def test_the_viewer_draws_frames_of_the_larger_scene(capture, run):
    flags = ["--seconds", "1", "--rounds", "1", "--many", "5000", "--steps", "300"]
    text = printed("viewing.py", capture, run, *flags)
    assert all(
        figure > 0
        for figure in row(text, "5,000 Gaussians")[:3] + row(text, "One moving client")[:1]
    )


def test_files_are_scored_as_eval_scores_them(capture, run, tmp_path):
    shutil.copytree(run, tmp_path / f"{capture.name}-splat-{BUDGET}s")
    flags = ["--runs", tmp_path, "--budget", BUDGET, "--many", "5000", "--no-site"]
    text = printed("compact.py", capture, *flags)
    losses = [row(text, name)[1] for name in ("`.ply`", "`.sog`, `--max-size` a 40th of the PLY")]
    assert losses[0] == 0 < losses[1]
    assert 0 < importlib.import_module("demo_mesh").relative_error(run) < 0.1


def test_a_mesh_is_measured_in_the_captures_coordinates(capture, run, tmp_path):
    shutil.copytree(run, tmp_path / "surface")
    flags = "--runs", tmp_path, "--faces", "2000", "--detail", "40", "--survey"
    text = printed("surface.py", capture, *flags)
    assert 0 < row(text, "Held out")[1] < 0.3


def test_each_size_is_scored_as_eval_scores_it(capture, run, tmp_path):
    for name in ("elastic", "10"):
        shutil.copytree(run, tmp_path / f"{capture.name}-{name}")
    flags = "--runs", tmp_path, "--direct", "10", "--plot", tmp_path / "a.png"
    assert row(printed("elastic.py", capture, *flags), "10%") == [
        corrected(run, keep=0.1),
        corrected(run),
    ]
    assert (tmp_path / "a.png").exists()


def test_the_methods_benchmarks_score_each_method(
    capture, run, moving_capture, moving_run, tmp_path
):
    flags = "--budgets", BUDGET, "--counts", "500", "--steps", "5", "--plot", tmp_path / "a.png"
    adam, lm, *strategies = numbers(printed("optimizers.py", capture, *flags))
    assert len(strategies) == 3 and min(adam, lm) > max(strategies) + 1
    scores = numbers(printed("flexgs.py", capture, run, "--budget", BUDGET))
    assert len(scores) == 4 and scores[2] < scores[3]
    shutil.copytree(moving_run, tmp_path / f"{moving_capture.name}-dynamic-120s")
    text = printed("dynamic.py", moving_capture, "--runs", tmp_path)
    assert numbers(text)[0] == psnr(moving_run)


def test_each_paper_is_measured_beside_its_baseline_and_a_control(capture, monkeypatch, capsys):
    """In this process, where a step stands for a second."""
    papers, configs = importlib.import_module("papers"), []

    def trained(scene, run, *flags):
        flags = [flag.replace("--time-budget", "--steps").removesuffix(".0") for flag in flags]
        assert main.run(["train", str(scene), "--out", str(run), "--test-every", "8", *flags]) == 0
        configs.append(api.load_config(run))
        return SimpleNamespace(seconds=20)

    monkeypatch.setattr(papers, "time_training", trained)
    papers.main([capture], steps=20, resolution=16)
    assert len(numbers(capsys.readouterr().out)) == 6
    names = [config.splat.strategy["name"] for config in configs]
    assert names == ["vanilla", "vanilla_steep", "vanilla", "vanilla", "vanilla", "classic"]
    assert [config.splat.lm is not None for config in configs] == [False] * 3 + [True, False, False]
    assert [config.steps for config in configs] == [20, 20, 20, 14, 14, 20]


def test_the_benchmarks_of_fields_workers_and_language(
    capture, run, field_run, embedded_run, tmp_path
):
    shutil.copytree(field_run, tmp_path / f"{capture.name}-cells-1-9")
    shutil.copytree(field_run, tmp_path / f"{capture.name}--no-compact-13-9")
    common = capture, "--runs", tmp_path, "--steps", "9"
    large, small = numbers(
        printed("nerf.py", "cells", *common, "--counts", "1", "--large-lrs", "0.001")
    )
    assert large < small == corrected(field_run)
    compact, plain = numbers(
        printed("nerf.py", "compact", *common, "--probed", "6", "--plain", "13")
    )
    assert compact < plain == pytest.approx(api.evaluate(field_run).psnr, abs=0.2)
    assert "Forward and backward" in printed("nerf.py", "network", "--rows", "100")
    words = "speed", capture, run, "--steps", "3", "--rounds", "1", "--batches", "2"
    assert "all-gather" in printed("distributed.py", *words)
    assert "dense channels" in printed("language.py", "cost", embedded_run)


def test_depth_maps_bring_the_scene_to_their_scale(tmp_path):
    for index, depth in enumerate(room.project(tmp_path, room.walk(9, 96, 72))):
        room.save(tmp_path / f"depths/{index:02}.tif", depth.astype("f4"))
    words = "--photos", "5", "--steps", "200", "--resolution", "96", "--seeds", "1"
    text = printed("depth.py", tmp_path, *words)
    without, with_maps = (row(text, case) for case in ("No depth", "Seed points and loss"))
    assert with_maps[3] == pytest.approx(1, abs=0.02) and with_maps[4] < without[4]


def test_an_upload_is_stored_whole():
    assert numbers(printed("studio.py", "--megabytes", "3"), r"stores (\d+) MB") == [3]
