"""Where a capture sits in its own coordinates."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from impasto.core.camera import Array, Camera, typical_depth, up_of
from impasto.core.view import SeedPoints

Vector = tuple[float, float, float]

NEAR_PLANE = 0.01  # of the extent
MOST_DEPTHS = 10  # in the extent, or a long walk's near plane would cut into what its photos show
FAR_FROM_ORIGIN = 100  # extents; out there, a float32 step is about 1e-5 of the extent
_EARTH_RADIUS = 6.371e6  # metres


@dataclass(frozen=True)
class WorldFrame:
    origin: Vector  # taken out of all stored coordinates; zero unless float32 could not hold them
    extent: float  # 1.1 times the largest distance of a camera from their centroid, if not capped
    up: Vector
    metres: float | None = None  # in a unit of its coordinates, if that is known
    level: bool = False  # whether `up` was measured, and not guessed from how cameras were held

    @property
    def near(self) -> float:
        return NEAR_PLANE * self.extent

    @classmethod
    def around(
        cls,
        cameras: Sequence[Camera],
        seeds: SeedPoints | None,
        metres: float | None = None,
        up: Vector | None = None,
    ) -> WorldFrame:
        eyes = np.array([camera.eye for camera in cameras])
        centre = eyes.mean(axis=0)
        extent = 1.1 * float(np.linalg.norm(eyes - centre, axis=1).max())
        if extent <= 1e-12 * np.abs(centre).max():  # one viewpoint has no extent of its own
            offsets = np.eye(3) if seeds is None else seeds.positions - centre
            extent = float(np.median(np.linalg.norm(offsets, axis=1))) or 1.0
        depth = None if seeds is None else typical_depth(cameras, seeds.positions)
        extent, origin = min(extent, MOST_DEPTHS * (depth or math.inf)), np.zeros(3)
        if np.abs(centre).max() > FAR_FROM_ORIGIN * extent:
            origin = centre.round(-math.ceil(math.log10(extent)))
        guess = as_vector(up_of(np.array([camera.rotation for camera in cameras])))
        return cls(as_vector(origin), extent, up or guess, metres, up is not None)


def is_geocentric(origin: Vector, up: Array) -> bool:
    """Whether the axes are the Earth's, in which the direction of up gives away the place."""
    distance = math.hypot(*origin)
    return abs(distance / _EARTH_RADIUS - 1) < 0.01 and bool(up @ origin > distance / 2)


def as_vector(array: Array) -> Vector:
    x, y, z = array.tolist()
    return x, y, z
