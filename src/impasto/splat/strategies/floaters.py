"""Finds large, faint Gaussians that hang in the air.

They are how a scene explains photos that differ in exposure or sunlight. They lower the loss, and
from any other place they are haze.
"""

import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.gaussians import AnyGaussians
from impasto.core.splats import CENTRE, DEPTH, OPACITY, WHITENING, RasterSettings, mean_depth
from impasto.ops.interfaces import Kernels
from impasto.splat.render.balancing import band_of

SIDE = 128  # pixels on the longer side of the depth images
IN_FRONT = 0.9  # of the depth of the surface behind
LEAST_ANGLE = 0.015  # of its size on the screen, in focal lengths
MOST_OPACITY = 0.5


def find_floaters(
    kernels: Kernels,
    gaussians: AnyGaussians,
    camera: Camera,
    near: float,
    candidates: Tensor | None = None,
    group: Group = SINGLE_PROCESS,
) -> Tensor:
    """The rows whose centres this camera sees well in front of what it sees there."""
    camera = camera.within(SIDE)
    rows, splats = kernels.project(gaussians, RasterSettings(camera, near, 0), candidates)
    band = band_of(kernels, group, splats, camera)
    _, alpha, depth = band.blend((0.0, 0.0, 0.0), depth=True)
    assert alpha is not None and depth is not None
    depths = band.whole(mean_depth(depth, alpha))

    x, y = splats[:, CENTRE].unbind(1)
    inside = (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height)
    pixels = torch.where(inside, y.long() * camera.width + x.long(), 0)
    floating = splats[:, DEPTH] < IN_FRONT * depths.flatten()[pixels]
    ux, _, vy = splats[:, WHITENING].unbind(1)
    large = ux * vy < (LEAST_ANGLE * camera.fx) ** -2
    return rows[inside & floating & large & (splats[:, OPACITY] < MOST_OPACITY)]
