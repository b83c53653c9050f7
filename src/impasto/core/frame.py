"""Where a capture sits in its own coordinates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from impasto.core.camera import Array, Camera
from impasto.core.view import SeedPoints

Vector = tuple[float, float, float]

NEAR_PLANE = 0.01  # of the extent
FAR_FROM_ORIGIN = 100  # extents; out there, a float32 step is about 1e-5 of the extent


@dataclass(frozen=True)
class Frame:
    origin: Vector  # taken out of all stored coordinates; zero unless float32 could not hold them
    extent: float  # 1.1 times the largest distance of a camera from the cameras' centroid
    up: Vector

    @property
    def near(self) -> float:
        return NEAR_PLANE * self.extent

    @classmethod
    def around(cls, cameras: Sequence[Camera], seeds: SeedPoints | None) -> Frame:
        eyes = np.array([camera.eye for camera in cameras])
        centre = eyes.mean(axis=0)
        extent = 1.1 * float(np.linalg.norm(eyes - centre, axis=1).max())
        if extent <= 1e-12 * np.abs(centre).max():  # one viewpoint has no extent of its own
            offsets = np.eye(3) if seeds is None else seeds.positions - centre
            extent = float(np.median(np.linalg.norm(offsets, axis=1))) or 1.0
        origin = np.zeros(3)
        if np.abs(centre).max() > FAR_FROM_ORIGIN * extent:
            origin = centre.round(-math.ceil(math.log10(extent)))
        return cls(_vector(origin), extent, _up(cameras))


def _up(cameras: Sequence[Camera]) -> Vector:
    """People hold cameras level, so up is across all their x axes; the tops settle any tie."""
    rights, downs, forwards = np.array([camera.rotation for camera in cameras]).transpose(1, 0, 2)
    top = -downs.mean(axis=0)
    up = np.linalg.eigh(rights.T @ rights / len(rights) - 0.01 * np.outer(top, top))[1][:, 0]
    # Cameras that look straight down, as a drone's does, have no top to go by.
    sign = 1 if up @ (top - 0.5 * forwards.mean(axis=0)) >= 0 else -1
    return _vector(sign * up)


def _vector(array: Array) -> Vector:
    x, y, z = array.tolist()
    return x, y, z
