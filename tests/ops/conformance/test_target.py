import pytest
import torch

from impasto.core.view import View
from support.scenes import REFERENCE, lens_for, noise

BACKGROUND = (0.2, 0.5, 0.9)


def view_of(pixels, *rest):
    return View("", lens_for(pixels.shape[2], pixels.shape[1]).camera, pixels, *rest)


@pytest.mark.parametrize(("gains", "vignetting"), [(None, 0), ((0.7, 1.0, 1.3), 0), ((1, 1, 1), 2)])
@pytest.mark.parametrize(("planes", "masked"), [(3, False), (4, True)])
@pytest.mark.parametrize("size", [(1, 1), (37, 61)])
def test_a_photos_target_matches_the_reference(kernels, size, planes, masked, gains, vignetting):
    image, pixels = (
        noise(0, 3, *size) + 0.5,
        (250 * noise(1, planes, *size).abs()).clamp(max=255).byte(),
    )
    given = (
        view_of(pixels, noise(2, *size) > -0.5 if masked else None, gains, vignetting),
        BACKGROUND,
    )
    wanted = REFERENCE.photo_target(image, *given)
    torch.testing.assert_close(kernels.photo_target(image, *given), wanted, atol=1e-6, rtol=1e-6)


def test_gains_are_on_the_subject_alone_and_not_under_a_mask():
    pixels = torch.tensor([153, 153, 153, 51], dtype=torch.uint8)[:, None, None].expand(4, 1, 2)
    image, mask = torch.full((3, 1, 2), 0.3), torch.tensor([[True, False]])
    target = view_of(pixels, mask, (1.0, 0.5, 2.0)).target_for(image, (0.5, 0.5, 0.5))
    assert target[:, 0].T.flatten().tolist() == pytest.approx([0.52, 0.46, 0.64, 0.3, 0.3, 0.3])


def test_a_clipped_highlight_asks_only_for_as_much_or_more():
    pixels = torch.tensor([255, 255, 255, 200], dtype=torch.uint8).expand(3, 1, 4)
    image = torch.tensor([0.3, 0.9, 1.4, 0.9]).expand(3, 1, 4)
    target = view_of(pixels, None, (0.5, 0.5, 0.5)).target_for(image, BACKGROUND)
    assert target[0, 0].tolist() == pytest.approx([0.5, 0.9, 1.0, 100 / 255])


@pytest.mark.parametrize("count", [0, 1500, 9001])
def test_the_gains_gradient_matches_the_reference(kernels, count):
    splats, d_splats = noise(0, count, 10), noise(1, count, 12)
    splats[:, :2] *= 30
    camera = lens_for(40, 20).camera
    wanted = REFERENCE.gain_gradient(splats.double(), d_splats.double(), camera)
    torch.testing.assert_close(
        kernels.gain_gradient(splats, d_splats, camera).double(), wanted, atol=1e-3, rtol=0
    )
