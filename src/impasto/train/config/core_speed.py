"""Measures how fast one core of this machine runs the kernels, in a hundredth of a second."""

import math
import time
from functools import cache

import torch

from impasto.core.arrays.splats import Layers, RasterSettings
from impasto.core.camera import Camera
from impasto.core.gaussians import Gaussians
from impasto.core.random import normal
from impasto.ops.backend import kernels_for

REFERENCE_SECONDS = 4.1e-4  # on an AMD Zen 2
SLOWEST, FASTEST = 0.25, 4.0
# The kernels give so few Gaussians, and a single tile, to one thread.
_GAUSSIANS, _SIDE = 1024, 32
_ROUNDS = 20


@cache
def core_speed() -> float:
    """Over the reference's, as a power of two, so that noise seldom changes a plan.

    Noise only ever slows a core, by up to half, so a slow one gets the benefit of the doubt.
    """
    octaves = math.log2(REFERENCE_SECONDS / step_seconds())
    speed = 2.0 ** (round(octaves) if octaves > 0 else math.ceil(octaves))
    return min(FASTEST, max(SLOWEST, speed))


def step_seconds() -> float:
    """The least time for both passes over a small scene."""
    kernels, black, least = kernels_for(), (0.0, 0.0, 0.0), math.inf
    noise = normal(0, torch.arange(_GAUSSIANS, device="cpu"), 59).split([3, 3, 4, 1, 48], dim=1)
    means, log_scales, quats, logits, sh = (part.contiguous() for part in noise)
    gaussians = Gaussians(means, log_scales / 2 - 2, quats, logits[:, 0] - 2, sh.view(-1, 16, 3))
    camera = Camera.looking_at((0, 0, -8), (0, 0, 0), (0, -1, 0), 2 * _SIDE, _SIDE, _SIDE)
    raster = RasterSettings(camera, near=0.1, sh_degree=3)
    for _ in range(_ROUNDS):
        began = time.perf_counter()
        rows, splats = kernels.project(gaussians, raster)
        tiles = kernels.bin_tiles(splats, _SIDE, 0, _SIDE, rough=True)
        image = kernels.blend(splats, tiles, black)
        d_splats = kernels.blend_backward(splats, tiles, black, image, Layers(image.colour))
        kernels.project_backward(gaussians, raster, rows, d_splats)
        least = min(least, time.perf_counter() - began)
    return least
