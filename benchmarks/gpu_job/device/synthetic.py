"""A scene of any size to time, whose tiles' lists are as uneven as an outdoor capture's."""

import math
from functools import lru_cache

import torch
from torch import Tensor

from impasto.core.arrays.splats import RasterSettings
from impasto.core.camera import Camera
from impasto.core.gaussians import Gaussians, take_rows
from impasto.ops import backend
from impasto.splat.morton import morton_order

BLACK = (0.0, 0.0, 0.0)
_CLUMPS = 4000
_ON_THE_OBJECT, _ON_THE_GROUND = 0.15, 0.5  # of the clumps; the rest are a hedge all round


def scene(count: int, width: int, height: int) -> tuple[Gaussians, RasterSettings, Tensor]:
    """Fresh arrays on the GPU, a camera that sees about half of them, and a photo of noise."""
    device = backend.current_gpu()
    camera = Camera.looking_at((0, -1.6, -4), (0, -0.5, 0), (0, -1, 0), 0.8 * width, width, height)
    photo = torch.rand(3, height, width, generator=torch.Generator().manual_seed(0))
    gaussians = Gaussians._make(array.to(device) for array in gaussians_on_host(count))
    return gaussians, RasterSettings(camera, 0.01, 3), photo.to(device)


@lru_cache(maxsize=3)
def gaussians_on_host(count: int) -> Gaussians:
    """A clump's share of the Gaussians is log-normal, and they are as large as covers it."""
    generator, clumps = torch.Generator().manual_seed(0), min(_CLUMPS, 1 + count // 20)

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator)

    kind, turn, out, up = torch.rand(4, clumps, generator=generator)
    on_object, hedge = kind < _ON_THE_OBJECT, kind > _ON_THE_OBJECT + _ON_THE_GROUND
    distance = torch.where(on_object, 0.9 * out, torch.where(hedge, 7 + 3 * out, 7 * out))
    rise = torch.where(on_object, 1.3 * up, torch.where(hedge, 2.4 * up**2, 0))
    angle = 2 * math.pi * turn
    centres = torch.stack([distance * angle.cos(), -rise, distance * angle.sin()], dim=1)
    radii = (0.08 + 0.025 * distance) * (0.3 * noise(clumps)).exp()

    shares = noise(clumps).exp()
    shares /= shares.sum()
    clump = torch.multinomial(shares, count, replacement=True, generator=generator)
    spread = radii[clump, None] * noise(count, 3)
    spread[:, 1] *= torch.where(on_object | hedge, 1, 0.1)[clump]
    spacing = (radii / (1 + count * shares).sqrt())[clump, None]
    log_scales = spacing.log() + 0.5 * noise(count, 1) + 0.7 * noise(count, 3)
    arrays = log_scales, noise(count, 4), 2 * noise(count) - 1, noise(count, 16, 3) / 5
    means = centres[clump] + spread
    # The trainer keeps its rows in this order.
    return take_rows(Gaussians(means, *arrays), morton_order(means))
