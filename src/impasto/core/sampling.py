"""Looks up a picture's values at points of the world."""

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from impasto.core.camera import Camera


def projected(points: Tensor, camera: Camera) -> tuple[Tensor, Tensor]:
    """Places [N, 2] in its picture, which runs from −1 to 1, and depths [N]."""
    matrix = torch.from_numpy(camera.normalised_intrinsics @ camera.camera_from_world).to(points)
    local = torch.addmm(matrix[:, 3], points, matrix[:, :3].T)
    return local[:, :2] / local[:, 2:].clamp(min=1e-20), local[:, 2]


def sampled(planes: Tensor, places: Tensor, mode: str = "bilinear") -> Tensor:
    """[C, N], at the `projected` places."""
    return grid_sample(planes[None], places[None, None], mode, "border", False)[0, :, 0]
