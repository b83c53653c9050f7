"""Which pixels the steps of a still run compare."""

import numpy as np
import pytest
import torch

from impasto.core.view import SeedPoints, View
from impasto.splat.losses.photometric import PhotometricLoss
from impasto.train.prefetch import PrefetchedViews
from support.device.second_device import DEVICE
from support.parts import started
from support.scenes import lens_for, noise


class OnePhoto:
    """Its red and green are each pixel's x and y."""

    def __init__(self, width, height):
        self.cameras = [lens_for(width, height).camera]

    def view(self, index, downscale=1.0):
        camera = self.cameras[0].downscaled(downscale)
        x, y = torch.meshgrid(
            torch.arange(camera.width), torch.arange(camera.height), indexing="xy"
        )
        return View("", camera, torch.stack([x, y, y]).byte(), x != 5)

    def seed_points(self):
        return SeedPoints(noise(0, 50, 3).double().numpy() / 9, np.zeros((50, 3), np.uint8))


@pytest.mark.parametrize(("size", "visits"), [((193, 33), 1), ((191, 33), 4), ((200, 1), 4)])
def test_four_epochs_take_each_pixel_of_a_large_photo_once(monkeypatch, size, visits):
    views, seen, loss = OnePhoto(*size), torch.zeros(size), PhotometricLoss.value_and_gradient

    def counting(self, planes, target):
        x, y, _ = target.view.pixels.long()
        seen[x, y] += target.view.mask
        return loss(self, planes, target)

    monkeypatch.setattr(PhotometricLoss, "value_and_gradient", counting)
    method = started(views, max_gaussians=99)
    for _ in range(4):
        method.step(views, 0.5, None)
    assert (seen[5] == 0).all() and (seen[:5] == visits).all() and (seen[6:] == visits).all()


@pytest.mark.exhaustive
def test_a_gpu_takes_the_same_pixels_and_waits_no_more(request):
    views = OnePhoto(193, 9)
    wanted = started(views, max_gaussians=99).step(views, 0.97, None)["loss"]  # exact tiles
    gpu = request.getfixturevalue("emulated_gpu")
    method, resident = started(views, DEVICE, max_gaussians=99), PrefetchedViews(views, DEVICE)
    assert method.step(resident, 0.97, None)["loss"] == pytest.approx(wanted, rel=1e-3)
    before = len(gpu.waits)
    method.step(resident, 0.5, None)
    assert len(gpu.waits) == before + 1


@pytest.mark.parametrize("progress", [0.0, 0.5], ids=["shrunk", "strided"])
def test_a_map_of_the_whole_photo_is_resampled_at_a_targets_pixels(progress):
    views = OnePhoto(200, 40)
    target = started(views).sampler.target(views, 1, progress).of_rows(3, 11)
    x, y = target.resample(views.view(0).pixels[:2].float(), "bilinear")
    assert x.shape == (8, 100)
    # Halved, a pixel lies between two of the photo's. Strided, it is one of them.
    wanted = target.view.pixels[:2].float() if progress else 2.0 * target.view.pixels[:2] + 0.5
    torch.testing.assert_close(torch.stack([x, y]), wanted, atol=1e-3, rtol=0)
