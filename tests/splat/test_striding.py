"""Which pixels the steps of a still run compare."""

import numpy as np
import pytest
import torch

from impasto import TrainOptions
from impasto.core.plan import Plan
from impasto.core.view import SeedPoints, View
from impasto.core.world_frame import WorldFrame
from impasto.ops.backend import CPU, kernels_for
from impasto.ops.setup import Setup
from impasto.splat.render.bands import Band
from impasto.splat.seeding.start import start_splats
from impasto.train.prefetch import PrefetchedViews
from support.scenes import lens_for, noise
from support.second_device import DEVICE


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


def started(views, device=CPU):
    frame = WorldFrame.around(views.cameras, views.seed_points())
    plan = Plan(4, None, 999, 99, (0, 0, 0))
    setup = Setup(TrainOptions(), plan, frame, device, kernels_for(device))
    return start_splats(views, None, setup, print)


@pytest.mark.parametrize(("size", "visits"), [((193, 33), 1), ((191, 33), 4), ((200, 1), 4)])
def test_four_epochs_take_each_pixel_of_a_large_photo_once(monkeypatch, size, visits):
    views, seen, loss = OnePhoto(*size), torch.zeros(size), Band.loss

    def counting(band, image, view, *others):
        x, y, _ = view.pixels.long()
        seen[x, y] += view.mask
        return loss(band, image, view, *others)

    monkeypatch.setattr(Band, "loss", counting)
    method = started(views)
    for _ in range(4):
        method.step(views, 0.5, None)
    assert (seen[5] == 0).all() and (seen[:5] == visits).all() and (seen[6:] == visits).all()


@pytest.mark.exhaustive
def test_a_gpu_takes_the_same_pixels_and_waits_no_more(request):
    views = OnePhoto(193, 9)
    wanted = started(views).step(views, 0.9, None)["loss"]
    gpu = request.getfixturevalue("emulated_gpu")
    method, resident = started(views, DEVICE), PrefetchedViews(views, DEVICE)
    assert method.step(resident, 0.9, None)["loss"] == pytest.approx(wanted, rel=1e-3)
    before = len(gpu.waits)
    method.step(resident, 0.5, None)
    assert len(gpu.waits) == before + 1
