import shutil
from dataclasses import replace

import numpy as np
import pycolmap
import pytest
import torch
from PIL import Image

from impasto import TrainOptions, api
from impasto.core.camera import Camera
from impasto.core.config import VignettingConfig
from impasto.core.view import View
from impasto.core.vignetting import WEAKEST, Vignetting, devignetted
from impasto.ops.learned_vignetting import LearnedVignetting
from impasto.run.folder import Run
from impasto.splat.strategies.classic import ClassicStrategy
from impasto.train.distractors.method import MASKS
from impasto.train.evaluation.exposure import vignetting_in

STRENGTH = 0.8
OPTIONS = TrainOptions(steps=900, test_every=8, max_gaussians=3000)


def darkening(width, height):
    x, y = (np.arange(side) + 0.5 - side / 2 for side in (width, height))
    return 1 / (1 + STRENGTH * 4 * (x**2 + y[:, None] ** 2) / (width**2 + height**2))


def state_of(run):
    return Run.open(run).load_shards()[0][0]


def strengths_of(run):
    return vignetting_in(state_of(run)).strengths


@pytest.fixture(scope="module")
def darkened(capture, tmp_path_factory):
    copy = shutil.copytree(capture, tmp_path_factory.mktemp("darkened") / "capture")
    for path in (copy / "images").iterdir():
        image = Image.open(path)
        pixels = np.asarray(image) * darkening(*image.size)[..., None]
        Image.fromarray(pixels.round().astype("u1")).save(path)
    return copy


@pytest.fixture(scope="module")
def corrected(darkened, tmp_path_factory):
    folder = tmp_path_factory.mktemp("corrected") / "run"
    return folder, api.train(darkened, folder, OPTIONS)


def test_any_part_of_a_photo_is_made_even_at_the_photos_mean_gain():
    camera, grey = (
        Camera.looking_at((0, 0, 0), (0, 0, 1), (0, -1, 0), 50, 60, 40),
        200 * darkening(60, 40),
    )
    view = View("", camera, torch.from_numpy(grey).round().byte().expand(3, 40, 60))
    for part in (view, view.strided(2, 1, 0).of_rows(3, 9)):
        even = devignetted(part, Vignetting(strengths=(STRENGTH,)), camera).over((0, 0, 0))
        assert (even - 200 / 255 / (1 + STRENGTH / 3)).abs().max() < 0.01


def test_the_factor_stays_positive_in_a_crop_far_from_the_axis():
    camera = replace(Camera.looking_at((0, 0, 0), (0, 0, 1), (0, -1, 0), 50, 60, 40), cx=-90)
    view = View("", camera, torch.full((3, 40, 60), 255, dtype=torch.uint8))
    assert devignetted(view, Vignetting(strengths=(WEAKEST,)), camera).over((0, 0, 0)).min() > 0.5


def test_a_strategy_is_given_the_photos_as_they_are_corrected(darkened, tmp_path, monkeypatch):
    seen = []
    monkeypatch.setattr(ClassicStrategy, "after_step", lambda _, s: seen.append(s.views.view(0)))
    api.train(darkened, tmp_path, TrainOptions(steps=200, max_gaussians=1000))
    assert seen[50].vignetting > 0 and seen[50].gains is not None


def test_strong_vignetting_is_learned_predicted_and_no_distractor(darkened, corrected, tmp_path):
    run, trained = corrected
    assert strengths_of(run) == pytest.approx((STRENGTH,), abs=0.15)
    assert state_of(run).tensors[MASKS].float().mean() < 0.005
    assert any("corners" in line for line in trained.advice)
    api.train(darkened, tmp_path, OPTIONS, overrides={"vignetting": None})
    assert api.evaluate(run, sheets=False).psnr > api.evaluate(tmp_path, sheets=False).psnr + 0.5


def test_a_run_from_a_corrected_scene_measures_it_at_once(darkened, corrected, tmp_path):
    api.train(darkened, tmp_path, TrainOptions(steps=1, init=corrected[0], elastic=True))
    learned = strengths_of(corrected[0])
    assert strengths_of(tmp_path) == pytest.approx(learned, abs=0.1)


def test_a_field_learns_it_too(darkened, tmp_path, small_batches):
    api.train(darkened, tmp_path, TrainOptions(method="nerf", steps=800, hash_bits=13))
    assert strengths_of(tmp_path) == pytest.approx((STRENGTH,), abs=0.2)


def test_even_photos_get_none(run):
    assert strengths_of(run) == (0,)


@pytest.mark.parametrize(("steps", "kept"), [(5, False), (100, True)])
def test_the_decision_is_made_once_and_survives_a_checkpoint(steps, kept):
    learned = LearnedVignetting(config := VignettingConfig(), None)
    for _ in range(steps):
        learned.step(0, 1.0, 0.0)
    learned.step(0, 1.0, config.decide_at)
    resumed = LearnedVignetting(config, learned.state())
    while resumed.value.strengths[0] > 0.1:
        resumed.step(0, -1.0, 0.5)
    assert resumed.is_learning == (resumed.value.strengths[0] > 0) == kept


def test_photos_share_a_lens_if_their_fields_of_view_are_alike():
    focals = 50, 100, 51, 49, 102
    cameras = [Camera.looking_at((0, 0, 0), (0, 0, 1), (0, -1, 0), f, 60, 40) for f in focals]
    lenses = Vignetting.zeros(cameras)
    assert [lenses.lens(camera.within(30)) for camera in cameras] == [1, 0, 1, 1, 0]


@pytest.mark.parametrize("method", ["splat", "nerf"])
@pytest.mark.exhaustive
def test_each_lens_has_its_own_strength(capture, darkened, tmp_path, small_batches, method):
    copy = shutil.copytree(darkened, tmp_path / "capture")
    model = pycolmap.Reconstruction(copy / "sparse" / "0")
    (wide,) = model.cameras.values()
    fx, fy, cx, cy = wide.focal_length_x, wide.focal_length_y, *wide.calibration_matrix()[:2, 2]
    lines = [f"1 PINHOLE 64 48 {fx} {fy} {cx} {cy}", f"2 PINHOLE 48 36 {fx} {fy} {cx - 8} {cy - 6}"]
    shutil.rmtree(copy / "sparse" / "0")
    (copy / "sparse" / "0").mkdir()
    model.write_text(copy / "sparse" / "0")
    for name in ("rigs.txt", "frames.txt"):
        (copy / "sparse" / "0" / name).unlink()
    (copy / "sparse" / "0" / "cameras.txt").write_text("\n".join(lines) + "\n")
    images = copy / "sparse" / "0" / "images.txt"
    for image in [*model.images.values()][::2]:
        Image.open(capture / "images" / image.name).crop((8, 6, 56, 42)).save(
            copy / "images" / image.name
        )
        images.write_text(images.read_text().replace(f" 1 {image.name}", f" 2 {image.name}"))
    # A field's steps are smaller, and only half of its rays are from the darkened lens.
    sizes = {
        "nerf": {"hash_bits": 13, "steps": 1300},
        "splat": {"max_gaussians": 3000, "steps": 900},
    }
    api.train(copy, tmp_path / "run", TrainOptions(method=method, **sizes[method]))
    assert strengths_of(tmp_path / "run") == (0, pytest.approx(STRENGTH, abs=0.2))
