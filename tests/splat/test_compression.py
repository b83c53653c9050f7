import numpy as np
import pytest
import torch

from impasto import ExportOptions, api
from impasto.core.framing import USUAL_UP, Framing
from impasto.core.gaussians import Gaussians
from impasto.ops.reference.projection import factored, harmonics
from impasto.run.viewing.covering import cameras_for
from impasto.splat.compression import rounding
from impasto.splat.compression.merging import merged
from impasto.splat.compression.sh_palette import ShMetric, with_palette
from impasto.splat.formats.table import read_splat_file
from impasto.splat.scene import SplatScene
from support.scenes import REFERENCE, noise, random_gaussians


def covariances(gaussians):
    factors = factored(gaussians).factors
    return factors @ factors.mT


def test_the_canonical_form_is_the_same_ellipsoid():
    before = random_gaussians(300)
    after = rounding.canonical(before)
    torch.testing.assert_close(covariances(after), covariances(before), atol=1e-5, rtol=0)
    assert (after.log_scales.diff(dim=1) >= 0).all() and (
        after.quats.abs().argmax(dim=1) == 0
    ).all()


def test_a_neighbour_of_like_colour_is_merged_by_its_moments_and_others_are_dropped():
    means = torch.tensor([[0.0, 0, 0], [1, 0, 0], [0, 1, 0], [9, 0, 0]])
    sh = torch.tensor([0.0, 0.2, 3, 0]).view(4, 1, 1).repeat(1, 1, 3)
    quats = torch.tensor([[1.0, 0, 0, 0]] * 4)
    gaussians = Gaussians(means, torch.zeros(4, 3), quats, torch.zeros(4), sh)
    one = merged(gaussians, torch.tensor([0]), torch.tensor([3.0, 1, 1, 1]))
    np.testing.assert_allclose(one.means, [[0.25, 0, 0]], atol=1e-3)
    np.testing.assert_allclose(covariances(one)[0], np.diag([1 + 3 / 16, 1, 1]), atol=1e-3)
    np.testing.assert_allclose(one.sh, [[[0.05] * 3]], atol=1e-3)
    assert 0.65 < one.opacity_logits.sigmoid() < 0.75


def test_a_palette_is_right_where_each_gaussian_is_seen_from():
    gaussians, eyes = random_gaussians(2000), 8 * torch.tensor([0.0, 0, 1]) + 2 * noise(0, 12, 3)
    metric = ShMetric.of(gaussians, eyes, torch.ones(2000, 12))
    basis = harmonics(torch.nn.functional.normalize(gaussians.means - eyes[0]))[:, None]

    def error(sh):
        return float((basis @ (sh - gaussians.sh)).square().mean())

    plain, fitted = (with_palette(gaussians.sh, metric, 12_000, 1e-6, n) for n in (0, 3))
    assert fitted[1].max() < 100 and error(fitted[0]) < 0.9 * error(plain[0])
    assert len(fitted[0][:, 1:].unique(dim=0)) == fitted[1].max() + 1


@pytest.mark.parametrize(("bands", "count"), [(0, 1), (3, 16)])
def test_bands_that_hold_nothing_are_dropped(bands, count):
    gaussians = random_gaussians(2000)
    gaussians.sh[:, count:] = 0
    metric = ShMetric.of(gaussians, 9 * noise(0, 60, 3), torch.ones(2000, 60))
    assert with_palette(gaussians.sh, metric, 1e5, 1e-3, 2)[0].shape[1] == count


def test_what_matters_less_takes_fewer_bits():
    gaussians = random_gaussians(4000)
    curvature = Gaussians._make(map(torch.ones_like, gaussians))
    curvature.log_scales[2000:] = 1e-3
    found = rounding.scales(gaussians, curvature, 0.01, 1.0)
    errors = np.abs(found.values - gaussians.log_scales.numpy())
    assert errors[:2000].mean() < 0.7 * errors[2000:].mean()
    assert len(np.unique(found.indices[2000:])) < len(np.unique(found.indices[:2000]))


@pytest.mark.exhaustive
@pytest.mark.parametrize("suffix", [".sog", ".spz"])
def test_each_stage_of_fine_tuning_leaves_a_better_file(suffix, run, tmp_path, monkeypatch):
    def made(steps):
        monkeypatch.setattr("impasto.export.small_file._steps", lambda *_: steps)
        return api.export(run, tmp_path / f"{steps}{suffix}", ExportOptions(max_size="22kB"))

    rounded, short, staged = map(made, (0, 200, 1200))
    assert rounded.psnr + 0.3 < short.psnr < staged.psnr - 0.2
    assert all(0.96 * 22_000 < file.size <= 22_000 for file in (rounded, short, staged))
    assert len(read_splat_file(staged.path).gaussians.means) == staged.gaussians


@pytest.mark.parametrize("eye", [(0, -2, 0.2), (0, -0.5, 2)], ids=["survey", "street"])
def test_a_file_is_seen_all_over_though_its_first_view_shows_little_of_it(eye):
    ground = random_gaussians(3000)
    ground.means[:] = (
        24 * torch.rand(3000, 3, generator=torch.manual_seed(0)) - 12
    ) * torch.tensor([1, 0, 0.2])
    framing = Framing(np.array(eye, float), np.zeros(3), USUAL_UP)
    scene = SplatScene(ground, REFERENCE, 0.01, USUAL_UP)
    seen = [
        c.pixels_of(ground.means.double().numpy())
        for c in cameras_for(scene, framing, stands_alone=False)
    ]
    assert (np.sum([inside & (depth < 7) for _, depth, inside in seen], axis=0) >= 3).mean() > 0.97
