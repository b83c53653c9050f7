"""Finds large, faint Gaussians that hang in the air.

They are how a scene explains photos that differ in exposure or sunlight. They lower the loss, and
from any other place they are haze.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from impasto.core.arrays.splats import CENTRE, DEPTH, OPACITY, WHITENING
from impasto.core.camera import Camera
from impasto.splat.config import FloaterConfig
from impasto.splat.model import Model, Snapshot
from impasto.splat.render.renderer import Renderer

SIDE = 128  # pixels on the longer side of the depth images
_DEAD_LOGIT = -20.0


def fade_floaters(model: Model[Any], cameras: Sequence[Camera], config: FloaterConfig) -> None:
    """They are left transparent, for the strategy to remove."""
    gaussians, renderer = model.table.gaussians, replace(model.renderer, antialiased=False)
    for camera in cameras:
        rows = find_floaters(renderer, model.at(gaussians, camera.time), camera, config)
        gaussians.opacity_logits.index_fill_(
            0, model.always_faint(rows, config.max_opacity), _DEAD_LOGIT
        )


def find_floaters(
    renderer: Renderer, snapshot: Snapshot, camera: Camera, config: FloaterConfig
) -> Tensor:
    """The rows whose centres this camera sees well in front of what it sees there."""
    camera = camera.within(SIDE)
    raster = renderer.settings(camera, 0)
    frame = renderer.frame(snapshot.gaussians, raster, candidates=snapshot.candidates, depth=True)
    splats, depths = frame.splats, frame.expected_depth()

    x, y = splats[:, CENTRE].unbind(1)
    inside = (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height)
    pixels = torch.where(inside, y.long() * camera.width + x.long(), 0)
    floating = splats[:, DEPTH] < config.max_depth * depths.flatten()[pixels]
    ux, _, vy = splats[:, WHITENING].unbind(1)
    large = ux * vy < (config.min_angle * camera.fx) ** -2
    return frame.rows[inside & floating & large & (splats[:, OPACITY] < config.max_opacity)]
