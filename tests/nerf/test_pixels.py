"""Each ray that is drawn must be its pixel's, and every usable pixel as likely as another."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from impasto import TrainOptions
from impasto.core.arrays.rays import DIRECTION, ORIGIN
from impasto.core.camera import Camera
from impasto.core.distributed.group import SINGLE_PROCESS
from impasto.core.view import View
from impasto.nerf.random import uniforms
from impasto.nerf.training.ray_sampler import STEPS_A_POOL, RaySampler
from impasto.ops.backend import CPU
from impasto.train.config.request import Request
from support.device.device_runtime import RUNTIME
from support.device.second_device import DEVICE, SecondDevice
from support.fields import SPACE
from support.scenes import noise

SIZES = [(7, 5), (4, 9), (6, 6)]


def labelled(photo, mask=None, alpha=None):
    """Each pixel's colour is its x, its y and its photo."""
    width, height = SIZES[photo]
    camera = Camera.looking_at((photo, 1, -3), (0, 0, 0), (0, -1, 0), 8, width, height)
    x, y = torch.meshgrid(torch.arange(width), torch.arange(height), indexing="xy")
    planes = [x, y, *(torch.full_like(x, n) for n in (photo, alpha) if n is not None)]
    return View(str(photo), camera, torch.stack(planes).byte(), mask)


def drawer(views, device=CPU, background=None):
    config = Request(TrainOptions(background=background)).config
    pixels = RaySampler(SPACE, SimpleNamespace(config=config, device=device, group=SINGLE_PROCESS))
    source = SimpleNamespace(cameras=[view.camera for view in views], view=views.__getitem__)
    return lambda step, count: [array.cpu() for array in pixels.draw(source, step, count)[:4]]


def labels_of(targets):
    return (255 * targets).round().long()


@pytest.mark.parametrize("device", [CPU, DEVICE], ids=str)
def test_rays_go_through_their_pixels_and_cover_the_usable_ones_evenly(device):
    mask = noise(0, 5, 7) > 0
    views = [labelled(0, mask), labelled(1, torch.zeros(9, 4, dtype=torch.bool)), labelled(2)]
    with SecondDevice():
        draw = drawer(views, device)
        rays, targets, *_ = map(torch.cat, zip(*(draw(n, 200) for n in range(25)), strict=True))
    labels, counts = labels_of(targets).unique(dim=0, return_counts=True)
    usable = [[x, y, 0] for y, x in mask.nonzero().tolist()]
    assert labels.tolist() == sorted(usable + [[x, y, 2] for x in range(6) for y in range(6)])
    assert counts.max() < 1.25 * counts.min()
    for ray, (x, y, photo) in zip(rays[::41], labels_of(targets)[::41].tolist(), strict=True):
        ahead = (ray[ORIGIN] + ray[DIRECTION]).double().numpy()
        seen_at = views[photo].camera.pixels_of(ahead[None])[0][0]
        assert np.allclose(seen_at, [x + 0.5, y + 0.5], atol=1e-3)


def test_only_photos_with_no_alpha_keep_the_given_background():
    _, targets, behind, _ = drawer([labelled(0), labelled(1, alpha=51)], background="lime")(0, 710)
    assert (behind[:349] == torch.tensor([0.0, 1, 0])).all() and behind[351:].std(dim=0).min() > 0.2
    assert (labels_of((targets - 0.8 * behind)[351:] / 0.2)[:, 2] == 1).all()


def test_photos_take_turns_on_a_gpu_with_too_little_free_memory(monkeypatch):
    def photos_in_turns():
        with SecondDevice():
            draw = drawer([labelled(photo) for photo in range(3)], DEVICE)
            return [set(labels_of(draw(n * STEPS_A_POOL, 50)[1])[:, 2].tolist()) for n in range(6)]

    assert photos_in_turns() == [{0, 1, 2}] * 6
    monkeypatch.setattr(RUNTIME, "free", 1000)
    turns = photos_in_turns()
    assert {len(photos) for photos in turns} == {2} and set.union(*turns) == {0, 1, 2}


def test_chances_are_uniform_and_unrelated_between_places_and_steps():
    drawn = torch.stack([uniforms(0, step, "test", 6, device=CPU) for step in range(3000)])
    assert drawn.min() >= 0 and drawn.max() < 1
    assert (drawn.sort(dim=0).values - torch.linspace(0, 1, 3000)[:, None]).abs().max() < 0.04
    neighbours = torch.cat([drawn[1:], drawn[:-1]], dim=1)
    assert (neighbours.T.corrcoef() - torch.eye(12)).abs().max() < 0.08
