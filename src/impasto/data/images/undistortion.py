"""From a photo through a distorted or fisheye lens to one through a pinhole."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from impasto.core.camera import Array, Camera
from impasto.data.faces import WIDEST_SLOPE, Face, sampling_grid
from impasto.data.images.decoding import Size
from impasto.data.lens_projection import project, slopes_at
from impasto.data.lenses import Lens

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
    centre = slopes_at(lens, np.array([lens.width, lens.height]) / 2)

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


@dataclass(frozen=True)
class Undistortion:
    """From a photo through a lens to a pinhole's picture of `size`. It can be a key in a cache."""

    lens: Lens
    size: Size
    face: Face | None = None
    # A face's, at that size. A run stores them, and so outlasts a change to `faces_of`.
    focals: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def of(cls, lens: Lens, face: Face | None, camera: Camera) -> Self:
        size = camera.width, camera.height
        return cls(lens, size) if face is None else cls(lens, size, face, (camera.fx, camera.fy))

    @property
    def pinhole(self) -> Camera:
        """Posed in the lens's axes."""
        if self.face is not None:
            return self.face.camera(self.focals, self.size)
        found = straightened(self.lens)
        assert found is not None
        return found[0].resized(*self.size)

    @property
    def source_size(self) -> Size:
        """The size at which the whole photo has the pinhole's scale."""
        lens, pinhole = self.lens, self.pinhole
        width, height = pinhole.fx / lens.intrinsics[0], pinhole.fy / lens.intrinsics[1]
        return max(1, round(width * lens.width)), max(1, round(height * lens.height))

    @property
    def seen(self) -> Tensor:
        """bool [H, W]: the pixels that show the scene."""
        return _grid(self)[1]

    def sample(self, planes: Tensor, mode: str) -> Tensor:
        """Of float planes [C, H, W] of any size, in one of `grid_sample`'s modes."""
        return grid_sample(planes[None], _grid(self)[0][None], mode, "border", align_corners=False)[
            0
        ]

    def __call__(self, pixels: Tensor) -> Tensor:
        """Of uint8 [C, H, W], at about `source_size`."""
        planes = pixels.float()
        if len(planes) == 4:  # so that hidden colours do not bleed into edges
            planes[:3] *= planes[3] / 255
        planes = self.sample(planes, "bicubic")
        if len(planes) == 4:
            planes[:3] *= 255 / planes[3].clamp(min=1)
        return planes.round_().clamp_(0, 255).byte()


def _grid(undistortion: Undistortion) -> tuple[Tensor, Tensor]:
    return (_whole_grids if undistortion.face is None else _face_grids)(undistortion)


def _new_grid(undistortion: Undistortion) -> tuple[Tensor, Tensor]:
    grid, seen = sampling_grid(undistortion.lens, undistortion.pinhole)
    return torch.from_numpy(grid), torch.from_numpy(seen)


# Each holds the grids of two lenses.
_whole_grids, _face_grids = lru_cache(2)(_new_grid), lru_cache(12)(_new_grid)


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
    return project(lens, np.column_stack([slopes, np.ones(len(slopes))]))
