"""Whole commands on the second device, through the emulated CUDA kernels."""

import itertools
import json
import shutil
import threading
from dataclasses import asdict, replace
from importlib import import_module

import numpy as np
import pytest
import torch
from PIL import Image

from impasto import (
    EmbedOptions,
    ExportOptions,
    ImpastoError,
    TrainOptions,
    VideoOptions,
    api,
    rasterize,
)
from impasto.api import evaluate, export, load_scene, train
from impasto.cli.main import run as impasto
from impasto.core.trim import Box, Trim
from impasto.cuda.backend import CudaKernels
from impasto.demo.moving_capture import make_moving_capture
from impasto.nerf import distillation
from impasto.ops import backend
from impasto.run.folder import Run
from impasto.run.viewing import layout
from impasto.splat.config import OptimizerConfig, RefineConfig
from impasto.splat.formats.table import read_splat_file
from impasto.splat.language.encoding import Encoder
from impasto.splat.sky.distance import backdrop_rows
from impasto.train.events import Started, Stepped
from support.captures import blender_capture
from support.device.second_device import DEVICE
from support.outdoors import outdoor_capture
from support.scenes import FORMS, assert_same_rows, noise, random_gaussians
from support.storing import STORED

pytestmark = pytest.mark.exhaustive
OPTIONS = TrainOptions(steps=130, test_every=8, max_gaussians=600, resolution=32)
CORRECTED = {"exposure": True, "refine_poses": True}


def losses_of(events):
    return [event.figures["loss"] for event in events if isinstance(event, Stepped)]


def test_the_second_device_is_as_strict_as_a_gpu(emulated_gpu):
    ones = torch.ones(3, device=DEVICE)
    with pytest.raises(RuntimeError, match="mixes devices"):
        ones + torch.ones(3)
    with pytest.raises(TypeError):
        ones.numpy()
    assert emulated_gpu.waits == []
    assert torch.empty(3, device=DEVICE).isnan().all()
    ones.nonzero(), ones[ones > 0], ones.cpu(), torch.ones(3).to(DEVICE), ones.unique()
    assert len(emulated_gpu.waits) == 6


@pytest.mark.parametrize(
    "changes",
    [{}, {"density": "mcmc"}, {"density": "steep"}, {"batch_size": 2, "steps": 65}, CORRECTED],
    ids=str,
)
def test_a_run_follows_the_cpus_and_then_scores_and_exports(
    capture, tmp_path, emulated_gpu, changes
):
    # Only the CPU has rough tiles, and bold rates would magnify rounding within ten steps.
    rates = asdict(OptimizerConfig().scaled(0.25))
    gentle = {"splat": {"optimizer": rates, "schedule.rough_until": 0, "refine.every": 80}}
    options, ours, theirs = replace(OPTIONS, **changes), [], []
    train(capture, tmp_path / "gpu", options, config=gentle, listener=ours.append)
    train(capture, tmp_path / "cpu", options, config=gentle, listener=theirs.append, device="cpu")
    assert next(event for event in ours if isinstance(event, Started)).kernels == "cuda"
    # On a GPU, figures arrive a step late.
    assert losses_of(ours)[1:11] == pytest.approx(losses_of(theirs)[:10], rel=5e-3)
    assert losses_of(ours)[1:80] == pytest.approx(losses_of(theirs)[:-1][:79], rel=0.15)
    assert sum(losses_of(ours)[1:]) == pytest.approx(sum(losses_of(theirs)[:-1]), rel=0.03)

    score = evaluate(tmp_path / "gpu")
    assert score.psnr == pytest.approx(evaluate(tmp_path / "gpu", device="cpu").psnr, abs=0.01)
    assert score.psnr == pytest.approx(evaluate(tmp_path / "cpu").psnr, abs=0.4)
    means = read_splat_file(export(tmp_path / "gpu", tmp_path / "scene.ply").path).gaussians.means
    assert torch.equal(means, load_scene(tmp_path / "gpu").gaussians().means.cpu())
    assert len(means) == score.gaussians > 300


@pytest.mark.parametrize("changes", [{}, {"density": "mcmc"}, CORRECTED], ids=str)
def test_the_host_waits_once_a_step_between_refinements(tmp_path, request, changes):
    capture, totals = blender_capture(tmp_path / "capture", size=16), []
    (capture / "masks").mkdir()
    Image.linear_gradient("L").save(capture / "masks" / "3.png")
    device = request.getfixturevalue("emulated_gpu")
    options = TrainOptions(steps=RefineConfig.every - 1, max_gaussians=100, **changes)

    def count(event):
        if isinstance(event, Stepped):
            totals.append(len(device.waits))

    train(capture, tmp_path / "run", options, listener=count)
    later_steps = [after - before for before, after in itertools.pairwise(totals)]
    assert set(later_steps) == {1}, device.waits[-6:]


@pytest.mark.parametrize("hardest", [False, True], ids=["opaque", "alpha and masks"])
@pytest.mark.parametrize("dropout", [False, True], ids=["many photos", "few"])
def test_a_step_takes_at_most_25_launches_and_one_wait(
    capture, tmp_path, request, hardest, dropout
):
    """With few photos, dropout adds four."""
    if hardest:
        capture = blender_capture(tmp_path / "capture", size=16)
        (capture / "masks").mkdir()
        Image.linear_gradient("L").save(capture / "masks" / "3.png")
    device, steps = request.getfixturevalue("emulated_gpu"), []

    def count(event):
        if isinstance(event, Stepped):
            steps.append((device.launches.copy(), len(device.waits)))
            device.launches.clear(), device.waits.clear()

    options = TrainOptions(steps=20, max_gaussians=100, resolution=16)
    train(capture, tmp_path / "run", options, overrides={"splat.dropout": dropout}, listener=count)
    busiest = max((launches for launches, _ in steps[1:]), key=len)
    assert "blend_backward" in busiest and len(busiest) <= 25 + 4 * dropout, busiest
    assert {waits for _, waits in steps[1:]} == {1}


@pytest.mark.parametrize("method", ["splat", "nerf"])
def test_an_outdoor_capture_with_all_its_searches_trains_on_the_device(tmp_path, request, method):
    capture = outdoor_capture(tmp_path / "capture", views=6)
    request.getfixturevalue("emulated_gpu")
    own = {
        "splat": {"max_gaussians": 500, "refine.every": 8},
        "nerf": {"samples": 256, "hash_bits": 8},
    }
    settings = {method: own[method], "distractors": {"first_views": 12, "until": 1}}
    options = TrainOptions(method=method, steps=16, resolution=24)
    folder = train(capture, tmp_path / "run", options, overrides=settings).folder
    assert method == "nerf" or len(backdrop_rows(load_scene(folder).gaussians().means)) == 16


def test_an_elastic_run_trains_and_shrinks_on_the_device(tmp_path, request, monkeypatch):
    monkeypatch.setattr("impasto.export.source._MOST_ROW_STEPS", 0)  # the fewest steps
    monkeypatch.setattr("impasto.export.source._FEWEST_STEPS", 10)
    capture = blender_capture(tmp_path / "capture", size=16)
    options = TrainOptions(steps=30, max_gaussians=100, elastic=True)
    (capture / "transforms_test.json").replace(capture / "transforms_train.json")  # four views
    request.getfixturevalue("emulated_gpu")
    scores = []
    for device in ("cuda", "cpu"):
        run = train(capture, tmp_path / device, options, device=device).folder
        sized = ExportOptions(keep=0.5, sh_degree=1, upright=True)
        scores.append(export(run, tmp_path / f"{device}.sog", sized, device=device).psnr)
    assert scores[0] == pytest.approx(scores[1], abs=1)
    plain = export(run, tmp_path / "plain.ply").path
    assert (
        export(plain, tmp_path / "a.splat", ExportOptions(max_size="1kB"), device="cuda").size
        <= 1000
    )


@pytest.mark.parametrize(
    ("name", "size"), [("a.sog", "12kB"), ("a.spz", "9kB"), ("lod-meta.json", None)]
)
def test_small_and_streamed_files_are_made_on_the_device(
    tmp_path, request, monkeypatch, name, size
):
    monkeypatch.setattr("impasto.splat.compression.fitting.STAGED_FROM", 0)
    monkeypatch.setattr("impasto.splat.compression.levels.MOST_STEPS", 3)
    monkeypatch.setattr("impasto.export.small_file._steps", lambda *_: 12)
    monkeypatch.setattr("impasto.core.framing.Framing.all_round", lambda f: [f.camera(24, 24)] * 2)
    request.getfixturevalue("emulated_gpu")
    gaussians, options = random_gaussians(1100, degree=1), ExportOptions(max_size=size)
    ours, theirs = (
        export(gaussians, tmp_path / d / name, options, device=d) for d in ("cuda", "cpu")
    )
    assert ours.gaussians == theirs.gaussians and ours.size == pytest.approx(theirs.size, rel=0.05)


def test_a_surface_is_trained_and_meshed_on_the_device(capture, tmp_path, request, monkeypatch):
    monkeypatch.setattr("impasto.export.surface.mesh_file.SIDE", 32)
    monkeypatch.setattr("impasto.export.surface.mesh_file.MOST_VIEWS", 6)
    request.getfixturevalue("emulated_gpu")
    options, losses = replace(OPTIONS, steps=16, surface=True), {}
    pixels = {"splat.schedule": {"strided": (0, 0), "rough_until": 0}}
    for device in ("cuda", "cpu"):
        events = []
        train(
            capture,
            tmp_path / device,
            options,
            overrides=pixels,
            device=device,
            listener=events.append,
        )
        losses[device] = losses_of(events)
    assert losses["cuda"][1:] == pytest.approx(losses["cpu"][:-1], rel=0.1)  # a GPU's lag a step
    ours, theirs = (
        api.export_mesh(
            tmp_path / "cpu", tmp_path / f"{d}.ply", ExportOptions(mesh_detail=20), device=d
        )
        for d in ("cuda", "cpu")
    )
    assert ours.triangles == pytest.approx(theirs.triangles, rel=0.05)
    for layer in ("colour", "depth", "normal"):
        above = VideoOptions(ortho=True, layer=layer, resolution=16)
        assert api.render(
            tmp_path / "cpu", tmp_path / f"{layer}.png", above, device="cuda"
        ).pixel_step


def test_levenberg_marquardt_follows_the_cpus(tmp_path, request):
    capture = blender_capture(tmp_path / "capture", size=16)
    (capture / "transforms_test.json").replace(capture / "transforms_train.json")  # four views
    first = train(capture, tmp_path / "first", TrainOptions(steps=20, max_gaussians=100)).folder
    options = TrainOptions(steps=35, optimizer="lm", init=first, exposure=True)
    request.getfixturevalue("emulated_gpu")
    runs = [
        first,
        *(train(capture, tmp_path / d, options, device=d).folder for d in ("cuda", "cpu")),
    ]
    before, ours, theirs = (evaluate(run, device="cpu", sheets=False).psnr for run in runs)
    assert before + 0.5 < ours == pytest.approx(theirs, abs=0.1)


def test_a_dynamic_run_trains_and_exports_on_the_device(tmp_path, request, monkeypatch):
    monkeypatch.setattr("impasto.splat.dynamic.flow.LEAST_SIDE", 12)
    make_moving_capture(capture := tmp_path / "capture", moments=2, width=16, height=12)
    device, waits = request.getfixturevalue("emulated_gpu"), []
    options = TrainOptions(method="dynamic", steps=110, batch_size=2, max_gaussians=100)
    ours = train(capture, tmp_path / "gpu", options).folder
    theirs = train(capture, tmp_path / "cpu", options, device="cpu").folder
    assert evaluate(ours).psnr == pytest.approx(evaluate(theirs, device="cpu").psnr, abs=1)
    for name, sized in (("a.i4d", ExportOptions(keep=0.9, upright=True)), ("a.ply", None)):
        assert export(ours, tmp_path / name, sized, device="cuda").psnr > 20
    assert export(tmp_path / "a.i4d", tmp_path / "a.html", device="cuda").psnr > 30

    def count(event):
        if isinstance(event, Stepped):
            waits.append(len(device.waits))

    train(capture, tmp_path / "brief", replace(options, steps=6, batch_size=1), listener=count)
    assert {after - before for before, after in itertools.pairwise(waits)} == {1}


def test_a_run_resumes_on_the_other_device(capture, tmp_path, emulated_gpu):
    for device, step in (("cuda", 5), ("cpu", 10), ("cuda", 15)):
        stop = threading.Event()

        def listener(event, stop=stop, step=step):
            if isinstance(event, Stepped) and event.step == step:
                stop.set()

        settings = {"device": device, "resume": step > 5, "listener": listener, "stop": stop}
        assert train(capture, tmp_path, OPTIONS, **settings).steps == step


def test_rasterize_takes_gradients_on_the_device(emulated_gpu):
    def gradients(device):
        means, scales, quats, opacities, sh = FORMS["activated"](random_gaussians(60))
        pose = torch.eye(4)[None]
        pose[0, 2, 3] = 4
        leaves = [
            a.to(device).requires_grad_() for a in (means, quats, scales, opacities, sh, pose)
        ]
        K = torch.tensor([[[30.0, 0, 15], [0, 30, 10], [0, 0, 1]]]).to(device)
        images, _, _ = rasterize(*leaves, K, 30, 20, sh_degree=2, render_mode="RGB+D")
        (images * noise(0, 1, 20, 30, 4).to(device)).sum().backward()
        return [leaf.grad.cpu() for leaf in leaves]

    for ours, theirs in zip(gradients(DEVICE), gradients("cpu"), strict=True):
        assert_same_rows(ours, theirs.double(), 1e-2)


def test_wrong_kernels_are_refused_at_first_use_and_by_the_doctor(
    capture, tmp_path, emulated_gpu, monkeypatch, capsys
):
    monkeypatch.setattr(import_module("impasto.api.doctor"), "_describe_gpu", lambda: "emulated")
    monkeypatch.setenv("IMPASTO_CACHE", str(tmp_path / "cache"))
    assert impasto(["doctor"]) == 0
    assert "ok      CUDA kernels" in capsys.readouterr().out

    backend._gpu_kernels.cache_clear()
    monkeypatch.setattr(CudaKernels, "adam", lambda *arguments: None)
    with pytest.raises(ImpastoError, match=r"in adam\..*--backend gsplat or --device cpu"):
        train(capture, tmp_path / "run", OPTIONS)
    assert not (tmp_path / "run").exists()
    assert impasto(["doctor", "--json"]) == 1
    findings = json.loads(capsys.readouterr().out)["findings"]
    assert [f["subject"] for f in findings if f["status"] == "failed"] == ["CUDA kernels"]


@pytest.mark.parametrize(
    "changes", [{"compact": True, "hash_bits": 6}, {"cells": 2, "hash_bits": 8}], ids=str
)
def test_a_field_follows_the_cpus_and_then_scores_and_exports(tmp_path, request, changes):
    small = {"nerf": {"samples": 1000, "first_rays": 64}}
    capture, options = (
        blender_capture(tmp_path / "capture", size=16),
        TrainOptions(method="nerf", steps=10, **changes),
    )
    request.getfixturevalue("emulated_gpu")
    ours, theirs = [], []
    run = train(capture, tmp_path / "gpu", options, config=small, listener=ours.append).folder
    train(capture, tmp_path / "cpu", options, config=small, listener=theirs.append, device="cpu")
    assert losses_of(ours)[1:4] == pytest.approx(losses_of(theirs)[:3], rel=0.05)
    assert evaluate(run).psnr == pytest.approx(evaluate(run, device="cpu").psnr, abs=0.05)
    files = [api.export_field(run, tmp_path / f"{d}.nerf", device=d).path for d in ("cuda", "cpu")]
    assert files[0].read_bytes() == files[1].read_bytes()


def test_a_language_field_is_fitted_and_asked_on_the_device(
    embedded_run, tmp_path, request, monkeypatch
):
    from support.segmenting import true_masks

    folder, like = shutil.copytree(embedded_run, tmp_path / "run"), ("view_001", 32, 20)
    right = api.query(folder, like=like, views=0)
    encoder = Encoder(str(embedded_run.parent / "dino"), torch.device("cpu"))
    monkeypatch.setattr("impasto.splat.language.targets.Encoder", lambda *a: encoder)
    monkeypatch.setattr("impasto.splat.language.fitting.STEPS_A_VIEW", 1)
    with true_masks(folder):
        request.getfixturevalue("emulated_gpu")
        assert api.query(folder, like=like, views=0).gaussians == pytest.approx(
            right.gaussians, abs=2
        )
        api.embed(folder, EmbedOptions(views=2), overwrite=True)
    assert api.query(folder, like=like, views=0).found


def test_a_cropped_scene_is_exported_and_rendered_on_the_device(tmp_path, request, monkeypatch):
    shutil.unpack_archive(STORED / "0.1.0.tar.xz", tmp_path, filter="data")
    for name, value in (("FEWEST_STEPS", 8), ("SAMPLES_A_ROW", 0), ("SAMPLES_A_STEP", 64)):
        monkeypatch.setattr(distillation, name, value)
    monkeypatch.setattr(distillation, "_FIRST_RAYS", 64)
    monkeypatch.setattr(layout, "_SAMPLED_SIDE", 8)
    request.getfixturevalue("emulated_gpu")
    for name in ("splat", "nerf"):
        Run.open(tmp_path / name).save_trim(Trim(Box(np.zeros(3), np.eye(3), np.full(3, 2.0))))
    counts = [
        export(tmp_path / "splat", tmp_path / f"{d}.html", device=d).gaussians
        for d in ("cuda", "cpu")
    ]
    assert 0 < counts[0] == counts[1] < 60
    film = VideoOptions(seconds=1, fps=2, resolution=16)
    assert api.render(tmp_path / "splat", tmp_path / "frames", film, device="cuda").frames == 2
    assert api.export_field(tmp_path / "nerf", tmp_path / "a.nerf", device="cuda").psnr > 10
    options = TrainOptions(steps=1, init=tmp_path / "cuda.ply", resolution=16)
    export(tmp_path / "splat", options.init, ExportOptions(trim=False))
    assert train(tmp_path / "still", tmp_path / "more", options, device="cuda").finished
