import pytest
import torch

from impasto.core.arrays.splats import (
    ABSGRAD,
    CENTRE,
    COLOUR,
    DEPTH,
    OPACITY,
    ROUGH_ALPHA,
    ROUGH_LIGHT,
    WHITENING,
    Layers,
)
from support.scenes import (
    BACKGROUND,
    REFERENCE,
    assert_same_image,
    assert_same_rows,
    doubled,
    lens_for,
    noise,
    random_gaussians,
)


def splats_for(count, width, height, **options):
    return REFERENCE.project(random_gaussians(count, **options), lens_for(width, height)).splats


def both_passes(kernels, splats, width, top, bottom, d_image, rough=False):
    tiles = kernels.bin_tiles(splats, width, top, bottom, rough=rough)
    image = kernels.blend(splats, tiles, BACKGROUND, depth=True)
    return image, kernels.blend_backward(splats, tiles, BACKGROUND, image, d_image, absgrad=True)


def random_planes(width, height):
    return Layers(noise(1, 3, height, width), noise(2, height, width), noise(3, height, width) / 4)


def assert_matches_reference(kernels, splats, width, height, d_image, row_by_row=True):
    image, gradient = both_passes(kernels, splats, width, 0, height, d_image)
    right, wanted = both_passes(REFERENCE, splats.double(), width, 0, height, doubled(d_image))
    assert_same_image(image.colour, right.colour)
    assert_same_image(image.alpha, right.alpha)
    assert_same_image(image.depth, right.depth, scale=5)
    for columns in (CENTRE, WHITENING, OPACITY, COLOUR, DEPTH, ABSGRAD):
        if row_by_row:
            assert_same_rows(gradient[:, columns], wanted[:, columns], 5e-3)
        else:
            assert_same_rows(gradient[None, :, columns], wanted[None, :, columns], 5e-2)
    return image, gradient


@pytest.mark.parametrize("size", [(64, 32), (70, 45), (1, 1), (3, 67), (97, 2), (33, 33)])
def test_images_and_gradients_match_the_reference(kernels, size):
    splats = splats_for(200, *size)
    splats[:, OPACITY] *= min(1, min(size) / 32)  # tiny images would be opaque, and stop early
    assert_matches_reference(kernels, splats, *size, random_planes(*size))


@pytest.mark.parametrize("absent", [("alpha",), ("depth",), ("alpha", "depth")])
def test_planes_without_a_gradient_count_as_zeros(kernels, absent):
    d_image = random_planes(40, 36)._replace(**dict.fromkeys(absent))
    assert_matches_reference(kernels, splats_for(100, 40, 36), 40, 36, d_image)


def test_stopping_early_behind_opaque_splats_changes_little(kernels):
    splats = splats_for(1500, 36, 20, size=-1.2)
    # For a nearly hidden splat, the 1e-4 of the light that is left out is much of its gradient.
    image, gradient = assert_matches_reference(
        kernels, splats, 36, 20, random_planes(36, 20), row_by_row=False
    )
    assert image.alpha.min() > 0.9999
    assert (gradient == 0).all(1).float().mean() > 0.3


@pytest.mark.parametrize(("count", "size"), [(200, -2.3), (1500, -1.2)])
def test_rough_tiles_leave_out_little_and_alike_in_both_passes(kernels, count, size):
    splats, d_image = splats_for(count, 36, 20, size=size), Layers(noise(1, 3, 20, 36))
    image, gradient = both_passes(kernels, splats, 36, 0, 20, d_image, rough=True)
    right, wanted = both_passes(REFERENCE, splats, 36, 0, 20, d_image)
    assert (image.colour - right.colour).abs().max() < 2 * (ROUGH_ALPHA + ROUGH_LIGHT)
    assert torch.cosine_similarity(gradient.flatten(), wanted.flatten(), dim=0) > 0.99
    # The image is linear in the colours, whatever was left out.
    painted = image.colour - (1 - image.alpha) * torch.tensor(BACKGROUND)[:, None, None]
    assert float((gradient[:, COLOUR] * splats[:, COLOUR]).sum()) == pytest.approx(
        float((painted * d_image.colour).sum()), abs=1e-3
    )


def test_rough_tiles_spare_the_cpu_faint_and_hidden_splats(cpu_kernels):
    def reached(opacity, rough):
        splats = torch.tensor([8.0, 8, 0.01, 0, 0.01, opacity, 1, 1, 1, 1]).repeat(64, 1)
        gradient = both_passes(cpu_kernels, splats, 16, 0, 16, random_planes(16, 16), rough)[1]
        return int(gradient.any(dim=1).sum())

    assert (reached(0.2, False), reached(0.2, True)) == (64, 32)  # 0.8³² is 8e-4
    assert reached(0.01, False) == 64 and reached(0.01, True) == 0


def test_a_hidden_splat_keeps_no_gradient_from_an_earlier_call(kernels):
    splats = splats_for(1500, 36, 20, size=-1.2)
    faint = splats.clone()
    faint[:, OPACITY] *= 0.02
    first = both_passes(kernels, splats, 36, 0, 20, random_planes(36, 20))[1]
    both_passes(kernels, faint, 36, 0, 20, random_planes(36, 20))
    again = both_passes(kernels, splats, 36, 0, 20, random_planes(36, 20))[1]
    assert torch.equal(again == 0, first == 0)
    assert_same_rows(again, first.double())


def test_long_thin_splats_are_followed_across_tiles(kernels):
    gaussians = random_gaussians(40)
    gaussians.log_scales[:] = torch.tensor([1.5, -7.0, -7.0])
    splats = REFERENCE.project(gaussians, lens_for(130, 100)).splats
    assert_matches_reference(kernels, splats, 130, 100, random_planes(130, 100))


@pytest.mark.parametrize("depths", [[2.0], [1.0, 1.0000001, 1.0000002], [-1e30, -1.0, 1e-9, 1e30]])
def test_equal_depths_keep_the_order_of_the_list(kernels, depths):
    splats = splats_for(300, 40, 36)
    splats[:, DEPTH] = torch.tensor(depths).repeat(300)[: len(splats)]
    image, expected = (
        k.blend(s, k.bin_tiles(s, 40, 0, 36), BACKGROUND).colour
        for k, s in ((kernels, splats), (REFERENCE, splats.double()))
    )
    assert_same_image(image, expected)


def test_bands_of_rows_add_up_to_the_whole_image(kernels):
    splats, d_image = splats_for(300, 50, 90), random_planes(50, 90)
    whole, gradient = both_passes(kernels, splats, 50, 0, 90, d_image)
    total = torch.zeros_like(gradient)
    for top, bottom in [(0, 16), (16, 64), (64, 90)]:
        d_band = Layers(*(plane[..., top:bottom, :] for plane in d_image))
        band, part = both_passes(kernels, splats, 50, top, bottom, d_band)
        assert_same_image(band.colour, whole.colour[:, top:bottom].double())
        total += part
    assert_same_rows(total, gradient.double())


@pytest.mark.parametrize("band", [(8, 32), (-16, 16), (16, 16)])
def test_a_band_starts_at_a_multiple_of_16(kernels, band):
    with pytest.raises(ValueError, match="multiple of 16"):
        kernels.bin_tiles(splats_for(5, 40, 36), 40, *band)


def test_tiles_of_other_splats_are_refused(kernels):
    splats = splats_for(50, 40, 36)
    with pytest.raises(ValueError, match="splats must be"):
        kernels.blend(splats[:-1], kernels.bin_tiles(splats, 40, 0, 36), BACKGROUND)
