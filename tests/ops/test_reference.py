"""The reference against calculus, arithmetic by hand, and other people's code."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from gsplat.cuda._torch_impl import _fully_fused_projection, _spherical_harmonics
from skimage.metrics import structural_similarity

from impasto.core.arrays.splats import (
    CENTRE,
    COLOUR,
    DEPTH,
    OPACITY,
    WHITENING,
    Layers,
    RasterSettings,
)
from impasto.core.camera import Camera
from impasto.core.gaussians import ActivatedGaussians, take_rows
from impasto.ops import autograd
from impasto.ops.reference.projection import factored, splats_of
from impasto.train.evaluation.scores import mean_ssim
from support.scenes import FORMS, REFERENCE, doubled, lens_for, noise, random_gaussians, render


@pytest.mark.parametrize("antialiased", [False, True])
@pytest.mark.parametrize("form", FORMS)
@pytest.mark.exhaustive
def test_gradients_match_finite_differences(form, antialiased):
    gaussians = FORMS[form](doubled(random_gaussians(9, seed=4, size=-1.0)))
    raster = lens_for(9, 7, antialiased=antialiased)
    assert len(REFERENCE.project(gaussians, raster).rows) > 5

    def planes(pose, *arrays):
        camera = replace(raster.camera, camera_from_world=pose.detach().numpy().copy())
        moved = replace(raster, camera=camera)
        splats = autograd.project(REFERENCE, gaussians._make(arrays), moved, pose=pose).splats
        tiles = REFERENCE.bin_tiles(splats, 9, 0, 7)
        image = autograd.blend(REFERENCE, splats, tiles, depth=True)
        return torch.stack([(p * noise(i, *p.shape)).sum() for i, p in enumerate(image)])

    leaves = [torch.tensor(raster.camera.camera_from_world), *gaussians]
    assert torch.autograd.gradcheck(planes, [leaf.requires_grad_() for leaf in leaves], atol=1e-7)


def test_the_loss_gradient_matches_finite_differences():
    image, target, way = (noise(seed, 3, 14, 17).double().sigmoid() for seed in range(3))
    ahead, behind = (
        REFERENCE.photometric_loss(image + step * way, target, 0.2).figures[0].item()
        for step in (1e-7, -1e-7)
    )
    slope = (REFERENCE.photometric_loss(image, target, 0.2).gradient * way).sum()
    assert slope.item() == pytest.approx((ahead - behind) / 2e-7, rel=1e-6)


@pytest.mark.parametrize("degree", [0, 1, 2, 3])
def test_projection_and_colour_agree_with_gsplat(degree):
    gaussians, raster = doubled(random_gaussians(400)), lens_for(degree=degree, antialiased=True)
    camera = replace(raster.camera, cx=35, cy=22.5)  # gsplat's Jacobian clamp moves with cx and cy
    rows, splats = REFERENCE.project(gaussians, replace(raster, camera=camera))
    means, factors, opacities, sh = factored(take_rows(gaussians, rows))
    viewmat = torch.tensor(np.vstack([camera.camera_from_world, [0, 0, 0, 1]]))
    K = means.new_tensor([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    _, centres, depths, conics, fades = _fully_fused_projection(
        means, factors @ factors.mT, viewmat[None], K[None], 70, 45, calc_compensations=True
    )
    colours = _spherical_harmonics(degree, means - torch.tensor(camera.eye), sh)

    ux, uy, vy = splats[:, WHITENING].unbind(1)
    assert len(rows) > 200
    torch.testing.assert_close(torch.stack([ux * ux, ux * uy, uy * uy + vy * vy], 1), conics[0])
    torch.testing.assert_close(splats[:, CENTRE], centres[0])
    torch.testing.assert_close(splats[:, DEPTH], depths[0])
    torch.testing.assert_close(splats[:, OPACITY], opacities * fades[0])
    torch.testing.assert_close(splats[:, COLOUR], (colours + 0.5).clamp(min=0))


def test_two_splats_on_the_axis_blend_as_worked_by_hand():
    camera = Camera(np.eye(4)[:3], 10, 10, 2.5, 0.5, 9, 1)
    far_then_near = ActivatedGaussians(
        torch.tensor([[0.0, 0, 4], [0, 0, 2]]),
        torch.tensor([[0.4] * 3, [0.2] * 3]),  # one pixel each
        torch.tensor([[1.0, 0, 0, 0]] * 2),
        torch.tensor([1.0, 0.5]),
        torch.zeros(2, 1, 3),
    )
    image = render(REFERENCE, far_then_near, RasterSettings(camera, 0.1, 0))
    falloff = math.exp(-0.5 / 1.3)
    assert image.alpha[0, 2].item() == pytest.approx(1 - 0.5 * 0.01)
    assert image.depth[0, 2].item() == pytest.approx(0.5 * 2 + 0.5 * 0.99 * 4)
    assert image.alpha[0, 3].item() == pytest.approx(1 - (1 - falloff / 2) * (1 - falloff))
    assert image.colour[2, 0, 2].item() == pytest.approx(0.995 * 0.5 + 0.005 * 0.9)
    assert image.alpha[0, 5] > 0 and image.alpha[0, 6] == 0  # α falls below 1/255 between them


def test_culling_removes_nothing_that_would_show():
    gaussians, raster = doubled(random_gaussians(300)), lens_for(30, 20)
    pose = torch.tensor(raster.camera.camera_from_world)
    splats = splats_of(gaussians, raster, pose)
    splats = splats[splats[:, DEPTH] > raster.near]
    assert len(REFERENCE.project(gaussians, raster).rows) < len(splats)
    image = REFERENCE.blend(splats, REFERENCE.bin_tiles(splats, 30, 0, 20), (0, 0, 0))
    torch.testing.assert_close(image.alpha, render(REFERENCE, gaussians, raster).alpha)


def test_absgrad_is_the_sum_over_pixels_of_absolute_gradients():
    splats = REFERENCE.project(doubled(random_gaussians(30)), lens_for(3, 2)).splats
    tiles, d_colour = REFERENCE.bin_tiles(splats, 3, 0, 2), noise(0, 3, 2, 3).double()

    def backward(mask):
        d_image = Layers(d_colour * mask)
        return REFERENCE.blend_backward(splats, tiles, (0, 0, 0), None, d_image, absgrad=True)

    by_pixel = sum(backward(mask)[:, CENTRE].abs() for mask in torch.eye(6).view(6, 2, 3))
    torch.testing.assert_close(backward(1)[:, 10:], by_pixel)


def test_ssim_agrees_with_scikit_image():
    photo = noise(0, 3, 30, 41).double().cumsum(1).div(4).sigmoid()
    image = photo + noise(1, 3, 30, 41) / 20
    options = {"gaussian_weights": True, "use_sample_covariance": False, "channel_axis": 0}
    expected = structural_similarity(image.numpy(), photo.numpy(), data_range=1, **options)
    assert mean_ssim(image, photo) == pytest.approx(expected, abs=1e-9)
