import pytest
import torch

from impasto import Camera
from impasto.splat.config import SizeLimitConfig
from impasto.splat.size_limits import enforce_size_limits, set_size_limits
from impasto.splat.table import GaussianTable
from support.scenes import random_gaussians

CAMERAS = [Camera.looking_at((0, 0, z), (0, 0, 0), (0, 1, 0), 9, 9, 9) for z in (10, 50)]


def crowd_and_a_loner():
    gaussians = random_gaussians(3000, size=-6)
    gaussians.means.mul_(0.01)[1] = torch.tensor([0.0, 0, -30])
    gaussians.log_scales.clamp_(max=-4)[:2] = 5
    return GaussianTable.of(gaussians)


def test_a_gaussian_may_be_wide_only_where_it_has_room_and_never_thick():
    table = crowd_and_a_loner()
    small = table.gaussians.log_scales[2:].clone()
    set_size_limits(
        table, CAMERAS, SizeLimitConfig(max_aspect=None, min_pixels=0), 0.1, 50.0, shrink=True
    )
    enforce_size_limits(table)
    crowded, alone = table.gaussians.log_scales[:2].exp().tolist()
    width, thickness = SizeLimitConfig.crowded_width, SizeLimitConfig.thickness
    assert crowded == pytest.approx([10 * width, 10 * width, 10 * thickness], rel=0.01)
    assert alone[0] > 4 * 40 * width and alone[2] == pytest.approx(40 * thickness, rel=0.01)
    assert torch.equal(table.gaussians.log_scales[2:], small)


def test_a_scene_from_elsewhere_keeps_its_sizes_but_cannot_outgrow_them():
    table = crowd_and_a_loner()
    set_size_limits(table, CAMERAS, SizeLimitConfig(), 0.1, 50.0, shrink=False)
    table.gaussians.log_scales[0] += 1
    enforce_size_limits(table)
    assert (table.gaussians.log_scales[:2] == 5).all()
