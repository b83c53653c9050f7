"""Where to look at a scene from, when there is no camera to say."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from impasto.core.camera import Array, Camera

FIELD_OF_VIEW = np.radians(50)  # vertical
USUAL_UP = np.array([0.0, -1, 0])  # of splat files that do not say


@dataclass(frozen=True, eq=False)
class Framing:
    """A good first view."""

    eye: Array
    target: Array  # on the subject; the point to orbit
    up: Array

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.target - self.eye))

    @property
    def is_sound(self) -> bool:
        across = np.linalg.norm(np.cross(self.target - self.eye, self.up))
        return bool(0 < across < np.inf)

    @classmethod
    def of_ball(cls, centre: Array, radius: float, up: Array, elevation: float = 20) -> Framing:
        """`elevation` is in degrees. With −y up, the view is along +z."""
        ahead = np.eye(3)[2 if abs(up[2]) < 0.7 else 1]
        ahead = unit(ahead - (ahead @ up) * up)
        away = np.sin(np.radians(elevation)) * up - np.cos(np.radians(elevation)) * ahead
        return cls(centre + away * (radius or 1.0) / np.sin(FIELD_OF_VIEW / 2), centre, up)

    def axes(self) -> Array:
        """Rows: to the viewer's right, level and ahead, and up."""
        right = unit(np.cross(self.target - self.eye, self.up))
        return np.array([right, np.cross(self.up, right), self.up])

    def camera(self, width: int, height: int) -> Camera:
        focal = focal_for(FIELD_OF_VIEW, height)
        return Camera.looking_at(self.eye, self.target, self.up, focal, width, height)

    def all_round(self, count: int = 48, side: int = 512) -> list[Camera]:
        """A spiral of wide cameras at this distance, from below the target to nearly above it."""
        heights = np.linspace(-0.5, 0.95, count)
        turns, radii = np.pi * (3 - np.sqrt(5)) * np.arange(count), np.sqrt(1 - heights**2)
        offsets = np.column_stack([radii * np.sin(turns), -radii * np.cos(turns), heights])
        eyes, focal = self.target + self.distance * offsets @ self.axes(), focal_for(1.2, side)
        return [Camera.looking_at(eye, self.target, self.up, focal, side, side) for eye in eyes]


def focal_for(field_of_view: float, pixels: int) -> float:
    return float(pixels / 2 / np.tan(field_of_view / 2))


def field_of_view(camera: Camera) -> float:
    """Vertical, in radians."""
    return float(2 * np.arctan(camera.height / 2 / camera.fy))


def unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)
