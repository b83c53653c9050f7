import math

import torch

from impasto.core.arrays.splats import OPACITY, WHITENING
from impasto.ops.reference.blending import alphas_of, pixel_offsets
from impasto.splat.regularizers.overdraw import OverdrawRegularizer
from impasto.splat.table import GaussianTable
from support.parts import attached, frame_of
from support.scenes import REFERENCE, lens_for, random_gaussians

CAMERA = lens_for(200, 150).camera


def gradient_of(splats):
    d_splats = torch.ones(len(splats), 12, dtype=splats.dtype)
    table = GaussianTable.of(random_gaussians(2))
    regularizer = attached(OverdrawRegularizer(weight=3.0), table, kernels=REFERENCE)
    regularizer.add_splat_gradient(frame_of(None, splats, CAMERA), d_splats)
    return (d_splats - 1) / 3


def test_it_is_the_gradient_of_the_mean_number_of_splats_over_a_pixel():
    rows = [[90, 70, 0.2, 0.1, 0.15, 0.6, 1, 1, 1, 1], [60, 80, 0.3, -0.2, 0.1, 0.05, 1, 1, 1, 2]]
    splats = torch.tensor(rows, dtype=torch.float64, requires_grad=True)
    ux, _, vy = splats[:, WHITENING].unbind(1)
    overdraw = (2 * math.pi * (255 * splats[:, OPACITY]).log() / (ux * vy)).sum() / (200 * 150)
    alphas = alphas_of(splats, pixel_offsets(splats, REFERENCE.bin_tiles(splats, 200, 0, 150)))
    assert abs((alphas > 0).sum() / (200 * 150) / overdraw - 1) < 0.02
    overdraw.backward()
    torch.testing.assert_close(gradient_of(splats.detach())[:, :10], splats.grad)


def test_a_vast_splat_pays_no_more_than_a_large_one_and_a_blank_one_stays_finite():
    rows = [[0, 0, 1e-4, 0, 1e-4, 0.5, 1, 1, 1, 1], [0, 0, 1, 0, 1, 0, 0, 0, 0, 1]]
    gradient = gradient_of(torch.tensor(rows, dtype=torch.float64))
    assert (
        abs(gradient[0, OPACITY] - OverdrawRegularizer.max_share / 0.5) < 1e-9
        and gradient.isfinite().all()
    )
