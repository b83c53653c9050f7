"""Pinhole cameras.

One convention holds everywhere inside impasto: x right, y down, z forward, and the centre of the
first pixel at (0.5, 0.5). Readers and writers convert.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from impasto.core.files.schema import convert, to_builtins

Array = NDArray[np.float64]

# OpenGL's camera axes are right, up and back. These signs turn them into ours, and ours into them.
OPENGL_SIGNS = (1, -1, -1)
_LEAST_CONVERGENCE = 0.01  # mean squared sine between cameras' axes: six degrees


def rotation_of(wxyz: Array) -> Array:
    """The matrix of a quaternion of any length but zero."""
    w, x, y, z = wxyz / math.hypot(*wxyz)
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation: Array = np.eye(3) + 2 * w * cross + 2 * cross @ cross
    return rotation


def wxyz_of(rotations: ArrayLike) -> Array:
    """The unit quaternion of a matrix [3, 3], or those of several [N, 3, 3]."""
    from scipy.spatial.transform import Rotation  # slow to import

    wxyz: Array = np.roll(Rotation.from_matrix(rotations).as_quat(), 1, axis=-1)
    return wxyz


def product_matrix(wxyz: Array) -> Array:
    """[4, 4, ...] of quaternions q [4, ...]. Its rows are q, q·i, q·j and q·k."""
    w, x, y, z = wxyz
    return np.array([[w, x, y, z], [-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]])


def up_of(rotations: Array) -> Array:
    """People hold cameras level, so up is across all their x axes; the tops settle any tie."""
    rights, downs, forwards = rotations.transpose(1, 0, 2)
    top = -downs.mean(axis=0)
    up: Array = np.linalg.eigh(rights.T @ rights / len(rights) - 0.01 * np.outer(top, top))[1][:, 0]
    # Cameras that look straight down, as a drone's does, have no top to go by.
    return up if up @ (top - 0.5 * forwards.mean(axis=0)) >= 0 else -up


@dataclass(frozen=True, eq=False)
class Camera:
    camera_from_world: Array  # [3, 4]
    fx: float
    fy: float
    cx: float
    cy: float
    width: int
    height: int
    time: float = 0.0

    @classmethod
    def looking_at(
        cls, eye: ArrayLike, target: ArrayLike, up: ArrayLike, focal: float, width: int, height: int
    ) -> Camera:
        position = np.asarray(eye, dtype=np.float64)
        forward = np.asarray(target, dtype=np.float64) - position
        right = np.cross(forward, np.asarray(up, dtype=np.float64))
        rotation = np.stack([right, np.cross(forward, right), forward])
        rotation /= np.linalg.norm(rotation, axis=1, keepdims=True)
        pose = np.column_stack([rotation, -rotation @ position])
        return cls(pose, focal, focal, width / 2, height / 2, width, height)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Camera:
        # The constructor refuses unknown keys, which `convert` would pass over.
        return convert(to_builtins(cls(**fields)), cls)

    def to_json(self) -> dict[str, Any]:
        return dict(to_builtins(self))

    @property
    def rotation(self) -> Array:
        """[3, 3]; its rows are the camera's right, down and forward directions in the world."""
        return self.camera_from_world[:, :3]

    @property
    def eye(self) -> Array:
        return -self.rotation.T @ self.camera_from_world[:, 3]

    @property
    def normalised_intrinsics(self) -> Array:
        """[3, 3], for a picture that runs from −1 to 1 each way, as `grid_sample` has it."""
        x, y = 2 / self.width, 2 / self.height
        return np.array(
            [[x * self.fx, 0, x * self.cx - 1], [0, y * self.fy, y * self.cy - 1], [0, 0, 1]]
        )

    def resized(self, width: int, height: int) -> Camera:
        """The same field of view on another pixel grid."""
        x, y = width / self.width, height / self.height
        fx, fy, cx, cy = self.fx * x, self.fy * y, self.cx * x, self.cy * y
        return replace(self, fx=fx, fy=fy, cx=cx, cy=cy, width=width, height=height)

    def downscaled(self, factor: float) -> Camera:
        return self.resized(max(1, round(self.width / factor)), max(1, round(self.height / factor)))

    def strided(self, stride: int, left: int, top: int) -> Camera:
        """The camera whose pixels are this one's [top::stride, left::stride]."""
        width, height = len(range(left, self.width, stride)), len(range(top, self.height, stride))
        cx, cy = (self.cx - left - 0.5) / stride + 0.5, (self.cy - top - 0.5) / stride + 0.5
        fx, fy = self.fx / stride, self.fy / stride
        return replace(self, fx=fx, fy=fy, cx=cx, cy=cy, width=width, height=height)

    def within(self, resolution: int | None) -> Camera:
        """Shrunk, never enlarged, so that the longer side is at most `resolution` pixels."""
        longer = max(self.width, self.height)
        return self if resolution is None else self.downscaled(max(1.0, longer / resolution))

    def relative_to(self, origin: Array) -> Camera:
        """The same camera in a world whose coordinates have had `origin` subtracted."""
        shift = self.camera_from_world[:, 3] + self.rotation @ origin
        return replace(self, camera_from_world=np.column_stack([self.rotation, shift]))

    def moved(self, turn: Array, shift: Array) -> Camera:
        """The same camera in a world where each point x has become turn · x + shift."""
        rotation = self.rotation @ turn.T
        pose = np.column_stack([rotation, self.camera_from_world[:, 3] - rotation @ shift])
        return replace(self, camera_from_world=pose)

    def towards(self, other: Camera, share: float) -> Camera:
        """That share of the way to the other's pose, which must be less than a half turn away."""
        left, _, right = np.linalg.svd((1 - share) * self.rotation + share * other.rotation)
        rotation, eye = left @ right, (1 - share) * self.eye + share * other.eye
        return replace(self, camera_from_world=np.column_stack([rotation, -rotation @ eye]))

    def pixels_of(self, points: Array) -> tuple[Array, Array, NDArray[np.bool_]]:
        """Pixel coordinates [N, 2] and depths [N] of world points, and which are in the picture."""
        local = points @ self.rotation.T + self.camera_from_world[:, 3]
        depths = local[:, 2]
        ahead = depths > 0
        slopes = local[:, :2] / np.where(ahead, depths, 1)[:, None]
        pixels = slopes * [self.fx, self.fy] + [self.cx, self.cy]
        inside = (pixels >= 0) & (pixels < [self.width, self.height])
        return pixels, depths, ahead & inside[:, 0] & inside[:, 1]

    def pixel_centres(self) -> Array:
        """[H·W, 2]: x and y, row by row."""
        centres: Array = np.indices((self.height, self.width), float)[::-1].reshape(2, -1).T + 0.5
        return centres

    def rays_through(self, pixels: NDArray[np.floating[Any]]) -> Array:
        """World directions [N, 3] through pixel coordinates [N, 2], of unit depth."""
        slopes = (pixels - [self.cx, self.cy]) / [self.fx, self.fy]
        rays: Array = np.column_stack([slopes, np.ones(len(slopes))]) @ self.rotation
        return rays


def eyes_of(poses: Array | Sequence[Array]) -> Array:
    """[N, 3], of poses [N, 3, 4] that are camera from world."""
    stacked = np.reshape(poses, (-1, 3, 4))
    eyes: Array = -np.einsum("nij,ni->nj", stacked[:, :, :3], stacked[:, :, 3])
    return eyes


def meeting_point(cameras: Sequence[Camera]) -> Array | None:
    """The point nearest to all their axes, or None if those are nearly parallel."""
    eyes = np.array([camera.eye for camera in cameras])
    forwards, centre = np.array([camera.rotation[2] for camera in cameras]), eyes.mean(axis=0)
    across = np.eye(3) - forwards[:, :, None] * forwards[:, None, :]
    if np.linalg.eigvalsh(across.mean(axis=0))[0] < _LEAST_CONVERGENCE:
        return None
    offsets = (across @ (eyes - centre)[..., None]).sum(axis=0)
    point: Array = centre + np.linalg.solve(across.sum(axis=0), offsets)[:, 0]
    return point


def spread_indices(count: int, most: int) -> list[int]:
    return list(range(count)) if count <= most else [i * count // most for i in range(most)]


def typical_depth(cameras: Sequence[Camera], points: Array) -> float | None:
    """The median depth of the points in the pictures, or None if no picture holds any."""
    sample = points[:: 1 + len(points) // 2000]
    seen = (cameras[i].pixels_of(sample) for i in spread_indices(len(cameras), 32))
    depths = np.concatenate([depth[inside] for _, depth, inside in seen])
    return float(np.median(depths)) if len(depths) else None


def typical_coverage(cameras: Sequence[Camera], points: Array) -> float:
    """The median number of pictures that a point lies in, whether or not it is hidden there."""
    sample, chosen = points[:: 1 + len(points) // 500], spread_indices(len(cameras), 500)
    counts = np.sum([cameras[index].pixels_of(sample)[2] for index in chosen], axis=0)
    return float(np.median(counts)) * len(cameras) / len(chosen) if len(sample) else 0.0


def spread_cameras(cameras: Sequence[Camera], most: int) -> list[Camera]:
    """Evenly through the list; or, if their times differ, evenly through time and from all over."""
    if len(cameras) > most and len({camera.time for camera in cameras}) > 1:
        shuffled = (cameras[i] for i in np.random.default_rng(0).permutation(len(cameras)))
        cameras = sorted(shuffled, key=lambda camera: camera.time)
    return [cameras[index] for index in spread_indices(len(cameras), most)]


def distinct_poses(cameras: Sequence[Camera]) -> list[Camera]:
    """A fixed camera that took many photos counts once."""
    return list({camera.camera_from_world.tobytes(): camera for camera in cameras}.values())
