"""Looks up a picture's values at points of the world."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample, linear

from impasto.core.camera import Array, Camera


def projected(points: Tensor, camera: Camera) -> tuple[Tensor, Tensor]:
    """Places [N, 2] in its picture, which runs from −1 to 1, and depths [N]."""
    return _through(camera.normalised_intrinsics @ camera.camera_from_world, points)


def pixels_of(points: Tensor, camera: Camera) -> tuple[Tensor, Tensor]:
    """The same in pixels, for points [..., 3]."""
    intrinsics = np.array([[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]])
    return _through(intrinsics @ camera.camera_from_world, points)


def _through(projection: Array, points: Tensor) -> tuple[Tensor, Tensor]:
    matrix = sent(projection, points)
    local = linear(points, matrix[:, :3], matrix[:, 3])
    return local[..., :2] / local[..., 2:].clamp(min=1e-20), local[..., 2]


def sent(array: Array, like: Tensor) -> Tensor:
    """To that tensor's device and type, with no wait."""
    return torch.from_numpy(array).to(like, non_blocking=True)


def sampled(planes: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
    """[C, N], at the `projected` places."""
    return grid_sample(planes[None], places[None, None], mode, "border", False)[0, :, 0]
