"""Seeded scenes with broken, huge and off-screen rows, through both whole passes."""

import math
import random

import pytest
import torch

from impasto.core.arrays.splats import Layers
from impasto.core.gaussians import take_rows
from support.scenes import (
    BACKGROUND,
    FORMS,
    REFERENCE,
    assert_same_image,
    doubled,
    lens_for,
    noise,
    random_gaussians,
    render,
)

BROKEN = [math.nan, math.inf, -math.inf]
EXTREME = [0.0, 1e-45, 1e-20, -1e4, 1e4, 1e20, -3e38, 3e38, *BROKEN]


def odd_lens(choose):
    size = choose.randint(1, 75), choose.randint(1, 50)
    return lens_for(*size, antialiased=choose.random() < 0.5)


def scatter(choose, arrays, values, count):
    """Puts `count` of the values at random places, and returns the rows that they fell in."""
    rows = [choose.randrange(len(arrays[0])) for _ in range(count)]
    for row in rows:
        entries = choose.choice(arrays)[row].view(-1)
        entries[choose.randrange(len(entries))] = choose.choice(values)
    return rows


def gradients_of(kernels, gaussians, raster):
    rows, splats = kernels.project(gaussians, raster)
    tiles = kernels.bin_tiles(splats, raster.camera.width, 0, raster.camera.height)
    image = kernels.blend(splats, tiles, BACKGROUND, depth=True)
    loss = kernels.photometric_loss(image.colour, torch.zeros_like(image.colour), 0.2)
    d_splats = kernels.blend_backward(splats, tiles, BACKGROUND, image, Layers(loss.gradient))
    return kernels.project_backward(gaussians, raster, rows, d_splats, pose=True)


@pytest.mark.parametrize("seed", range(12))
def test_broken_rows_are_as_if_absent(kernels, seed):
    choose = random.Random(seed)
    gaussians, raster = random_gaussians(120, seed), odd_lens(choose)
    broken = [*scatter(choose, gaussians, BROKEN, 30), 7, 8]
    gaussians.quats[7:9] = 0
    sound = take_rows(gaussians, torch.tensor(sorted(set(range(120)) - set(broken))))

    expected = render(REFERENCE, doubled(sound), raster).colour
    assert_same_image(render(kernels, gaussians, raster).colour, expected)
    assert_same_image(render(REFERENCE, doubled(gaussians), raster).colour, expected)
    gradients, d_pose = gradients_of(kernels, gaussians, raster)
    assert all(array.isfinite().all() for array in (*gradients, d_pose))


@pytest.mark.parametrize("seed", range(8))
def test_huge_tiny_and_off_screen_splats_match_the_reference(kernels, seed):
    choose = random.Random(seed)
    gaussians, raster = random_gaussians(60, seed), odd_lens(choose)
    gaussians.log_scales[:4] += 9  # thousands of times the image
    gaussians.opacity_logits[:4] = -3
    gaussians.log_scales[4:10, 0] += 6  # needles
    gaussians.log_scales[10:16] -= 40
    gaussians.means[16:24] *= 1e3
    gaussians.opacity_logits[24:28] = torch.tensor([-200, 200, -1e30, 1e30])
    expected = render(REFERENCE, doubled(gaussians), raster).colour
    assert_same_image(render(kernels, gaussians, raster).colour, expected)
    assert all(array.isfinite().all() for array in gradients_of(kernels, gaussians, raster)[0])


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("seed", range(10))
def test_any_floats_give_an_alpha_in_range(kernels, seed, form):
    choose = random.Random(seed)
    gaussians, raster = FORMS[form](random_gaussians(100, seed)), odd_lens(choose)
    scatter(choose, gaussians, EXTREME, 150)
    alpha = render(kernels, gaussians, raster).alpha
    assert ((alpha >= 0) & (alpha <= 1)).all()
    gradients_of(kernels, gaussians, raster)  # for the sanitisers


@pytest.mark.parametrize("seed", range(10))
def test_blending_survives_splats_that_no_projection_made(kernels, seed):
    choose = random.Random(seed)
    splats = kernels.project(random_gaussians(150, seed), lens_for()).splats
    scatter(choose, [splats], EXTREME, 100)
    tiles = kernels.bin_tiles(splats, 70, 0, 45)
    image = kernels.blend(splats, tiles, BACKGROUND)
    d_splats = kernels.blend_backward(splats, tiles, BACKGROUND, image, Layers(noise(0, 3, 45, 70)))
    assert ((image.alpha >= 0) & (image.alpha <= 1)).all()
    assert (d_splats[~splats.isfinite().all(1)] == 0).all()


@pytest.mark.parametrize("count", [0, 5])
def test_nothing_in_view_gives_the_background(kernels, count):
    gaussians, raster = random_gaussians(count), lens_for(37, 21)
    gaussians.means[:, 2] -= 50
    image = render(kernels, gaussians, raster)
    assert torch.equal(image.colour, torch.tensor(BACKGROUND)[:, None, None].expand(3, 21, 37))
    assert not image.alpha.any() and not image.depth.any()
    gradients, d_pose = gradients_of(kernels, gaussians, raster)
    assert gradients.sh.shape == (0, 16, 3) and not d_pose.any()
