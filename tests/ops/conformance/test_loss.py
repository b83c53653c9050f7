import pytest
import torch

from support.scenes import REFERENCE, noise


@pytest.mark.parametrize("weight", [0.0, 0.2, 1.0])
@pytest.mark.parametrize("shape", [(3, 70, 48), (3, 37, 53), (1, 1, 1), (2, 4, 90), (1, 131, 3)])
def test_loss_and_gradient_match_the_reference(kernels, shape, weight):
    target = noise(0, *shape).cumsum(2).div(4).sigmoid()
    image = target + noise(1, *shape) / 10
    loss = kernels.photometric_loss(image, target, weight)
    expected = REFERENCE.photometric_loss(image.double(), target.double(), weight)
    assert loss.figures.tolist() == pytest.approx(expected.figures.tolist(), rel=1e-4)
    assert (loss.gradient - expected.gradient).abs().max() < 2e-4 * expected.gradient.abs().max()


def test_equal_images_have_no_loss(kernels):
    image = noise(0, 3, 20, 30).sigmoid()
    loss = kernels.photometric_loss(image, image, 0.2)
    assert loss.figures[0].item() == pytest.approx(0, abs=1e-6)
    assert loss.gradient.abs().max() * image.numel() < 1e-4


def test_images_of_different_sizes_are_refused(kernels):
    with pytest.raises(ValueError, match="target must be"):
        kernels.photometric_loss(torch.zeros(3, 8, 8), torch.zeros(3, 8, 9), 0.2)
