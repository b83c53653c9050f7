import pytest
import torch

from impasto import Camera
from impasto.splat.config import SizeLimitConfig
from impasto.splat.size_limits import set_size_limits
from impasto.splat.table import GaussianTable
from support.scenes import random_gaussians


def test_needles_are_blunted_and_discs_are_not():
    gaussians = random_gaussians(3)
    gaussians.means[:] = torch.tensor([0, 0, 10.0])  # where a pixel is 0.01 across
    gaussians.log_scales[:] = torch.tensor(
        [[0.4, 0.004, 1e-4], [1e-5, 1e-5, 1e-5], [0.2, 0.1, 1e-4]]
    ).log()
    table, camera = (
        GaussianTable.of(gaussians),
        Camera.looking_at((0, 0, 0), (0, 0, 1), (0, 1, 0), 1000, 9, 9),
    )
    set_size_limits(table, [camera], SizeLimitConfig(max_aspect=4, min_pixels=0.3), 0.1, 10, True)
    wanted = [0.08, 0.02, 1e-4, 0.003, 0.003, 1e-5, 0.2, 0.1, 1e-4]
    assert table.gaussians.log_scales.exp().flatten().tolist() == pytest.approx(wanted, rel=1e-4)
