"""Points on a device, as a camera on the host sees them."""

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Array, Camera


def projected(camera: Camera, points: Tensor) -> tuple[Tensor, Tensor]:
    """Their pixels and their depths."""
    matrix = sent(projection_of(camera), points)
    seen = points @ matrix[:, :3].T + matrix[:, 3]
    return seen[..., :2] / seen[..., 2:], seen[..., 2]


def projection_of(camera: Camera) -> Array:
    """[3, 4]: from a point of the world to its pixel, times its depth."""
    intrinsics = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    projection: Array = intrinsics @ camera.camera_from_world
    return projection


def sent(array: Array, like: Tensor) -> Tensor:
    return torch.from_numpy(array).to(like, non_blocking=True)
