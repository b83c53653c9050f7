"""Finds large, faint Gaussians that hang in the air.

They are how a scene explains photos that differ in exposure or sunlight. They lower the loss, and
from any other place they are haze.
"""

import torch
from torch import Tensor

from impasto.core.arrays.splats import CENTRE, DEPTH, OPACITY, WHITENING
from impasto.core.camera import Camera
from impasto.splat.config import FloaterConfig
from impasto.splat.render.renderer import Frame


def centres_inside(splats: Tensor, camera: Camera, margin: float = 0) -> Tensor:
    x, y = (splats[:, CENTRE] + margin).unbind(1)
    return (x >= 0) & (x < camera.width + 2 * margin) & (y >= 0) & (y < camera.height + 2 * margin)


def wider_than(splats: Tensor, camera: Camera, angle: float) -> Tensor:
    ux, _, vy = splats[:, WHITENING].unbind(1)
    return ux * vy < (angle * camera.fx) ** -2


def find_haze(frame: Frame, depths: Tensor, config: FloaterConfig) -> Tensor:
    """The rows whose centres lie well in front of the frame's `depths` there."""
    camera, splats = frame.camera, frame.splats
    x, y = splats[:, CENTRE].unbind(1)
    inside = centres_inside(splats, camera)
    pixels = torch.where(inside, y.long() * camera.width + x.long(), 0)
    floating = splats[:, DEPTH] < config.max_depth * depths.flatten()[pixels]
    large = wider_than(splats, camera, config.min_angle)
    return frame.rows[inside & floating & large & (splats[:, OPACITY] < config.max_opacity)]
