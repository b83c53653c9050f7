"""Scores beyond PSNR, of files and of Gaussians in memory, and of runs side by side."""

import json
import shutil
from hashlib import sha256

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from torch import nn

from impasto import ExportOptions, Gaussians, ImpastoError, RenderOptions, TrainOptions, api
from impasto.cli.main import run as impasto
from impasto.data.read import read_capture
from impasto.demo.colmap_writer import write_text_model
from impasto.train.evaluation import lpips
from impasto.train.events import Notice
from support.scenes import noise


def test_corrected_psnr_forgives_a_change_of_colours_and_nothing_else(capture, run, tmp_path):
    copy = shutil.copytree(capture, tmp_path / "capture")
    for path in (copy / "images").iterdir():
        pixels = np.asarray(Image.open(path))[..., [1, 2, 0]] * 0.5 + 40
        Image.fromarray(pixels.round().astype("u1")).save(path)
    scene = api.load_scene(run)
    before, after = (api.evaluate(scene, data=data, test_every=8) for data in (capture, copy))
    assert before.psnr < before.psnr_corrected < before.psnr + 1
    # Half the contrast is half the error.
    assert after.psnr < 20 and after.psnr_corrected == pytest.approx(
        before.psnr_corrected + 6, abs=0.2
    )


@pytest.fixture
def vgg(tmp_path, monkeypatch):
    """A narrow network of VGG-16's shape, with random weights."""
    torch.manual_seed(0)
    layers, width = [], 3
    for convolutions in (2, 2, 3, 3, 3):
        for _ in range(convolutions):
            layers, width = [*layers, nn.Conv2d(width, 8, 3, padding=1), nn.ReLU()], 8
        layers.append(nn.MaxPool2d(2))
    network, heads = nn.Sequential(*layers).requires_grad_(False), torch.rand(5, 1, 8, 1, 1)
    files = tmp_path / "network", tmp_path / "heads"
    safetensors.torch.save_file(network.state_dict(prefix="features."), files[0])
    torch.save({f"lin{n}.model.1.weight": head for n, head in enumerate(heads)}, files[1])
    monkeypatch.setattr(lpips, "HEADS_SHA256", sha256(files[1].read_bytes()).hexdigest())
    monkeypatch.setattr(lpips, "_files", lambda download: files)
    return network, heads


def test_lpips_is_the_weighted_distance_of_unit_features(vgg):
    (network, heads), pair, wanted = vgg, noise(0, 2, 3, 40, 33).sigmoid(), 0
    shift, scale = torch.tensor([[-0.030, -0.088, -0.188], [0.458, 0.448, 0.450]])[..., None, None]
    for end, head in zip((4, 9, 16, 23, 30), heads, strict=True):
        ours, theirs = nn.functional.normalize(network[:end]((pair - shift) / scale), dim=1)
        wanted += (head[0] * (ours - theirs).square()).sum(dim=0).mean().item()
    distance = lpips.load_lpips(torch.device("cpu"), None)
    assert distance(*pair) == pytest.approx(wanted, rel=1e-4) and distance(pair[0], pair[0]) == 0


def test_heads_that_are_not_the_known_ones_are_never_unpickled(vgg, tmp_path):
    torch.save({}, tmp_path / "heads")
    with pytest.raises(ImpastoError, match="is not that of lpips"):
        lpips.load_lpips(torch.device("cpu"), None)


def test_eval_has_lpips_where_its_weights_are(run, tmp_path, request, monkeypatch, capsys):
    def scores(*words):
        assert impasto(["eval", str(run), "--json", "--no-sheets", *words]) == 0
        return json.loads(capsys.readouterr().out)

    monkeypatch.setattr(lpips, "find_spec", lambda name: None)
    assert "lpips" not in scores() and scores()["psnr_corrected"] > scores()["psnr"]
    assert (
        impasto(["eval", str(run), "--lpips"]) == 1 and "impasto[lpips]" in capsys.readouterr().err
    )
    request.getfixturevalue("vgg")
    found = scores()
    assert found["lpips"] == pytest.approx(np.mean([view["lpips"] for view in found["per_view"]]))
    assert found["lpips"] > 0 and "lpips" not in scores("--no-lpips")


def test_a_capture_loads_as_training_sees_it(capture, run):
    loaded, manifest = (
        api.load_capture(capture, test_every=8, resolution=32),
        json.loads((run / "run.json").read_text()),
    )
    assert [view.name for view in loaded.test] == [photo["name"] for photo in manifest["test"]]
    assert len(loaded.train) == 21 and loaded.train[0].pixels.shape == (3, 24, 32)
    assert loaded.train[0].camera.pixels_of(loaded.points.positions)[2].mean() > 0.2


def test_gaussians_go_from_memory_to_a_file_and_back_with_one_score(capture, run, tmp_path):
    loaded = api.load_capture(capture, test_every=8)
    wanted = api.evaluate(api.load_scene(run), data=loaded)  # a run would predict exposures too
    assert wanted.psnr_corrected == pytest.approx(
        api.evaluate(run, sheets=False).psnr_corrected, abs=0.01
    )
    gaussians = Gaussians(*(a.clone().requires_grad_() for a in api.load_scene(run).gaussians()))
    assert api.evaluate(gaussians, data=loaded) == wanted
    path = api.export(gaussians, tmp_path / "a.ply").path
    assert api.evaluate(path, data=capture, test_every=8) == wanted
    assert torch.equal(api.load_scene(path).gaussians().means, gaussians.means)
    assert (
        api.export(gaussians, tmp_path / "a.sog", ExportOptions(keep=0.5)).gaussians
        == wanted.gaussians // 2
    )
    with pytest.raises(ImpastoError, match=r"quats must be float32 of shape \[\d+, 4\]"):
        api.export(gaussians._replace(quats=gaussians.means), tmp_path / "b.ply")
    with pytest.raises(ImpastoError, match="--data"):
        api.evaluate(path)


def test_a_turned_file_of_a_distant_capture_is_scored_in_its_place(capture, tmp_path):
    copy, far = shutil.copytree(capture, tmp_path / "capture"), np.array([5e6, 0, 0])
    read = read_capture(copy)
    read.seeds.positions[:] += far
    write_text_model(
        copy / "sparse/0", {p.name: p.camera.relative_to(-far) for p in read.train}, read.seeds
    )
    run = api.train(copy, tmp_path / "run", TrainOptions(steps=200, test_every=8)).folder
    path = api.export(run, tmp_path / "a.spz", ExportOptions(upright=True), up="x").path
    score = api.evaluate(path, data=copy, test_every=8).psnr
    assert 17 < score == pytest.approx(api.evaluate(run).psnr, abs=0.1)


def test_a_moving_scene_in_memory_keeps_its_motion(moving_capture, moving_run, tmp_path):
    path, loaded = (
        api.export(api.load_scene(moving_run), tmp_path / "a.i4d").path,
        api.load_capture(moving_capture),
    )
    wanted = api.evaluate(moving_run, sheets=False).psnr
    assert api.evaluate(path, data=loaded).psnr == pytest.approx(wanted, abs=0.5)
    assert (
        api.load_scene(path, capture=loaded)
        .render(loaded.test[0].camera, RenderOptions())
        .alpha.any()
    )


def test_runs_are_compared_on_the_photos_that_all_held_out(capture, run, tmp_path, capsys, browser):
    first, events = shutil.copytree(run, tmp_path / "<b>first"), []
    options = TrainOptions(steps=100, test_every=4, max_gaussians=3000, exposure=False)
    other = api.train(
        capture, tmp_path / "other", options, overrides={"splat.optimizer.sh0_lr": 0.01}
    ).folder
    comparison = api.compare([first, other], listener=events.append)
    assert [e.text for e in events if isinstance(e, Notice)] == [
        "The splits differ. Scoring the 3 photos that all held out."
    ]
    ours, theirs = (compared.evaluation.per_view for compared in comparison.runs)
    assert (
        ours == api.evaluate(run, sheets=False).per_view
        and theirs == api.evaluate(other).per_view[::2]
    )
    assert comparison.differences == {
        "steps": [700, 100],
        "data.test_every": [8, 4],
        "splat.optimizer.sh0_lr": [0.006, 0.01],
        "splat.corrections.exposure": ["on", None],
        "splat.corrections.exposure.lr": [0.01, None],
        "splat.corrections.exposure.decide_at": [0.15, None],
        "splat.corrections.exposure.min_spread": [0.05, None],
        "splat.corrections.exposure.decay": [0.2, None],
        "splat.corrections.exposure.weight_decay": [0.02, None],
        "splat.corrections.exposure.betas": [[0.5, 0.95], None],
    }

    page = browser.new_page()
    page.goto(comparison.page.as_uri())
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [64] * 9
    assert (
        page.evaluate("[...document.querySelectorAll('polyline')].map(p => p.points.length)")
        == [14, 2] * 3
    )
    assert "<b>first" in page.inner_text(
        "body"
    ) and f"{comparison.runs[1].evaluation.psnr:.2f}" in page.inner_text("body")

    words = ["compare", str(first), str(other), "--out", str(tmp_path / "a.html")]
    assert impasto([*words, "--json"]) == 0
    assert [own["steps"] for own in json.loads(capsys.readouterr().out)["runs"]] == [700, 100]
    assert impasto(words) == 1 and "already exists" in capsys.readouterr().err
    assert (
        impasto([*words, "--overwrite"]) == 0
        and "splat.optimizer.sh0_lr" in capsys.readouterr().out
    )


def test_runs_of_other_captures_and_methods_are_each_scored_on_their_own(
    run, moving_run, field_run, tmp_path
):
    comparison = api.compare([run, moving_run, field_run], out=tmp_path / "a.html")
    assert not comparison.same_views and comparison.differences["nerf"] == [None, None, "on"]
    assert comparison.runs[1].evaluation == api.evaluate(moving_run, sheets=False)
