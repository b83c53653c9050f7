import pytest
import torch

from impasto.core.arrays.splats import OPACITY
from impasto.ops.backend import kernels_for
from impasto.splat.config import DropoutConfig
from impasto.splat.dropout import Dropout
from support.scenes import lens_for, random_gaussians


def test_the_rate_grows_as_photos_get_scarce_and_as_the_run_goes_on():
    rates = [DropoutConfig().rate(photos, 1.0) for photos in (3, 12, 26, 40, 500)]
    assert rates == pytest.approx([0.3, 0.3, 0.15, 0, 0])
    assert DropoutConfig().rate(3, 0.5) == pytest.approx(0.15)


def test_every_gaussian_is_left_out_as_often_and_the_rest_make_up_for_it():
    gaussians, raster, kernels = random_gaussians(200), lens_for(), kernels_for()
    gaussians.opacity_logits.fill_(0)
    shown, opacity = torch.zeros(2, 200)
    for turn in range(400):
        dropout = Dropout.drawn(0.25, 0, turn)
        rows, splats = kernels.project(gaussians, raster, dropout.rows(gaussians.means))
        dropout.compensate(splats)
        assert (rows.diff() > 0).all()
        shown[rows] += 1 / 400
        opacity[rows] += splats[:, OPACITY] / 400
    visible = kernels.project(gaussians, raster).rows
    visible = visible[visible < 197]  # the count is rounded down
    assert (shown[visible] - 0.75).abs().max() < 0.1 and (opacity[visible] - 0.5).abs().max() < 0.07
