"""Depth and normals as pictures."""

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.protocols import MEDIAN_DEPTH, NORMAL, Render
from impasto.splat.render.planes import normals_from

# From far to near.
_DEPTH_COLOURS = np.array(
    [[20, 10, 60], [110, 30, 130], [215, 70, 90], [250, 160, 50], [255, 250, 200]]
)
_DEPTH_TABLE = torch.from_numpy(
    np.array([np.interp(np.linspace(0, 4, 256), range(5), c) for c in _DEPTH_COLOURS.T]) / 255
).float()
_SMOOTHING = 3  # pixels


def surface_depth(render: Render) -> Tensor:
    """Median depth, where a scene has it, since light from behind a surface drags the mean back."""
    return render.layers.get(MEDIAN_DEPTH, torch.where(render.alpha > 0.5, render.depth, 0))


def nearness_range(depth: Tensor) -> tuple[float, float]:
    """Of 1 / depth, over most of the pixels that have one."""
    sample = depth[::4, ::4].numpy(force=True)
    far, near = np.quantile(1 / sample[sample > 0], [0.02, 0.98]) if sample.any() else (0, 1)
    return float(far), float(near)


def depth_picture(depth: Tensor, far: float, near: float) -> Tensor:
    shares = (1 / depth.clamp(min=1e-20) - far) / max(near - far, 1e-3 * near)
    return _DEPTH_TABLE.to(depth)[:, shares.clamp(0, 1).mul(255).long()] * (depth > 0)


def normal_picture(render: Render, camera: Camera) -> Tensor:
    """As OpenGL has them: red is to the right, green up, and blue towards the camera.

    A field has no planes, so its normals are those of its depth.
    """
    if (normals := render.layers.get(NORMAL)) is None:
        nearness = 1 / render.depth.where(render.depth > 0, torch.nan)
        normals = normals_from(nearness, camera, _SMOOTHING).nan_to_num(0)
    return (0.5 + 0.5 * torch.cat([normals[:1], -normals[1:]])) * (render.alpha > 0.5)
