import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from impasto import ImpastoError, TrainOptions
from impasto.api import evaluate, train
from impasto.ops.backend import CPU, kernels_for
from impasto.ops.gsplat import GsplatKernels
from impasto.ops.selfcheck import TOLERANCE, Trial, differences
from support.gsplat_on_host import run_gsplat_on_host
from support.scenes import (
    BACKGROUND,
    FORMS,
    REFERENCE,
    assert_same_image,
    doubled,
    lens_for,
    random_gaussians,
    render,
)
from support.second_device import DEVICE


@pytest.fixture
def adapter(monkeypatch):
    run_gsplat_on_host(monkeypatch)
    return GsplatKernels()


@pytest.mark.parametrize("trial", [Trial(150), Trial(100, sh_degree=1, antialiased=False)])
def test_every_kernel_agrees_with_the_reference(adapter, trial):
    errors = differences(adapter, CPU, REFERENCE, replace(trial, curvature=False))
    assert len(errors) == 11 and max(errors.values()) < TOLERANCE, errors


@pytest.mark.parametrize("form", FORMS)
def test_a_band_of_any_form_matches_the_reference(adapter, form):
    gaussians, lens = random_gaussians(100), lens_for(40, 50)
    gaussians.opacity_logits.clamp_(max=4)  # gsplat caps α higher than we do
    gaussians, lens = (
        FORMS[form](gaussians),
        replace(lens, camera=replace(lens.camera, cx=20, cy=25)),
    )
    splats = adapter.project(gaussians, lens).splats
    band = adapter.blend(splats, adapter.bin_tiles(splats, 40, 16, 50), BACKGROUND)
    assert_same_image(band.colour, render(REFERENCE, doubled(gaussians), lens).colour[:, 16:])


def test_no_gaussians_give_the_background(adapter):
    assert not render(adapter, random_gaussians(0), lens_for(20, 20)).alpha.any()


def test_a_run_through_gsplat_follows_our_own(capture, tmp_path, adapter, monkeypatch):
    options = TrainOptions(steps=12, max_gaussians=120, resolution=24, test_every=8)
    ours = evaluate(train(capture, tmp_path / "ours", options).folder).psnr
    asked = []
    monkeypatch.setattr("impasto.train.methods.kernels_for", lambda *a: asked.append(a) or adapter)
    monkeypatch.setattr("impasto.api.training.kernels_for", lambda *a: adapter)
    train(capture, tmp_path / "theirs", options, backend="gsplat")
    assert evaluate(tmp_path / "theirs", backend="gsplat").psnr == pytest.approx(ours, abs=0.05)
    assert asked == [(CPU, "gsplat")] * 2


@pytest.mark.parametrize("extension", [None, SimpleNamespace(_C=None)])
def test_the_backend_says_what_it_lacks(adapter, monkeypatch, extension):
    assert kernels_for(DEVICE, "gsplat").name == "gsplat"
    with pytest.raises(ImpastoError, match="needs an NVIDIA GPU"):
        kernels_for(CPU, "gsplat")
    monkeypatch.setitem(sys.modules, "gsplat.cuda._backend", extension)
    with pytest.raises(ImpastoError, match="pip install gsplat"):
        kernels_for(DEVICE, "gsplat")
