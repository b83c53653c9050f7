"""From a photo through a distorted or fisheye lens to one through a pinhole."""

import math
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Array, Camera
from impasto.core.system.libraries import require
from impasto.data.lenses import Lens

WIDEST_SLOPE = math.tan(math.radians(60))  # further from the axis, a pinhole is mostly stretch
NEGLIGIBLE = 0.1  # pixels of distortion, which would cost more in resampling than they harm

_OUTLINE = np.array([(t, e)[::s] for t in np.linspace(0, 1, 33) for e in (0, 1) for s in (1, -1)])


@lru_cache(maxsize=1024)
def straightened(lens: Lens) -> tuple[Camera, bool] | None:
    """An unposed pinhole for the lens, and whether photos must be resampled to fit it.

    It has the lens's focal length, and about the widest picture that has no blank pixel.
    None if there is no such picture.
    """
    fx, fy, cx, cy = lens.intrinsics
    plain = Camera(np.eye(3, 4), fx, fy, cx, cy, lens.width, lens.height)
    if lens.is_pinhole or _moves_little(lens, plain):
        return plain, False
    centre = _colmap_camera(lens).cam_from_img(np.array([[lens.width / 2, lens.height / 2]]))[0]

    def largest_share(offsets: Array) -> float:
        low, high = 0.0, 1.0
        for _ in range(24):
            middle = (low + high) / 2
            low, high = (middle, high) if _sees(lens, centre, middle * offsets) else (low, middle)
        return low

    arms = WIDEST_SLOPE * np.array([[-1.0, 0], [0, -1], [1, 0], [0, 1]])
    left, top, right, bottom = (WIDEST_SLOPE * largest_share(arm[None]) for arm in arms)
    corner, span = -np.array([left, top]), np.array([left + right, top + bottom])
    share = largest_share(corner + _OUTLINE * span)
    width, height = np.floor(share * span * [fx, fy]).astype(int).tolist()
    if min(width, height) < 1:
        return None
    cx, cy = ([width / 2, height / 2] - (centre + share * (corner + span / 2)) * [fx, fy]).tolist()
    return Camera(np.eye(3, 4), fx, fy, cx, cy, width, height), True


def undistort(pixels: Tensor, lens: Lens, size: tuple[int, int]) -> Tensor:
    """uint8 [C, H, W] through the lens, at about the right scale, to its pinhole at `size`."""
    planes = pixels.float()
    if len(planes) == 4:  # so that hidden colours do not bleed into edges
        planes[:3] *= planes[3] / 255
    planes = torch.nn.functional.grid_sample(
        planes[None], _sampling_grid(lens, size), "bicubic", "border", align_corners=False
    )[0]
    if len(planes) == 4:
        planes[:3] *= 255 / planes[3].clamp(min=1)
    return planes.round_().clamp_(0, 255).byte()


def source_size(lens: Lens, size: tuple[int, int]) -> tuple[int, int]:
    """The size at which the whole photo has the scale that its pinhole has at `size`."""
    pinhole = _pinhole(lens)
    width, height = lens.width * size[0] / pinhole.width, lens.height * size[1] / pinhole.height
    return max(1, round(width)), max(1, round(height))


def _pinhole(lens: Lens) -> Camera:
    found = straightened(lens)
    assert found is not None
    return found[0]


@lru_cache(maxsize=2)
def _sampling_grid(lens: Lens, size: tuple[int, int]) -> Tensor:
    camera, (width, height) = _pinhole(lens).resized(*size), size
    across, grid = (
        (np.arange(width) + 0.5 - camera.cx) / camera.fx,
        torch.empty(1, height, width, 2),
    )
    for row in range(height):  # all at once, the rays would take several times the photo's memory
        slopes = np.column_stack([across, np.full(width, (row + 0.5 - camera.cy) / camera.fy)])
        grid[0, row] = torch.from_numpy(2 * _bend(lens, slopes) / [lens.width, lens.height] - 1)
    return grid


def _moves_little(lens: Lens, plain: Camera) -> bool:
    pixels = np.vstack([_OUTLINE, _OUTLINE / 2 + 0.25]) * [lens.width, lens.height]
    return bool(np.abs(_bend(lens, plain.rays_through(pixels)[:, :2]) - pixels).max() < NEGLIGIBLE)


def _sees(lens: Lens, centre: Array, offsets: Array) -> bool:
    """Whether all are in the photo. A polynomial lens folds back, so the way there counts too."""
    way = centre + np.linspace(0, 1, 17)[:, None, None] * offsets
    pixels = _bend(lens, way.reshape(-1, 2)).reshape(way.shape)
    outward = np.diff(np.linalg.norm(pixels - pixels[0], axis=2), axis=0) >= 0
    return bool(outward.all() and ((pixels >= 0) & (pixels <= [lens.width, lens.height])).all())


def _bend(lens: Lens, slopes: Array) -> Array:
    """Pixel coordinates [N, 2] in the photo, of rays (x/z, y/z)."""
    rays = np.column_stack([slopes, np.ones(len(slopes))])
    pixels: Array = _colmap_camera(lens).img_from_cam(rays)
    return pixels


@lru_cache(maxsize=16)
def _colmap_camera(lens: Lens) -> Any:
    require("pycolmap")
    from impasto.data.poses.colmap_library import pycolmap  # slow, and pinholes never need it

    return pycolmap.Camera(
        model=lens.model.name, width=lens.width, height=lens.height, params=lens.parameters
    )
