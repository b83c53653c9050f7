"""Where to look at a scene from, when there is no camera to say."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from impasto.core.camera import Array, Camera

FIELD_OF_VIEW = np.radians(50)  # where there are no photos to go by
USUAL_UP = np.array([0.0, -1, 0])  # of splat files that do not say
STEEPEST = np.radians(85)  # of a first view, which must have a side to be orbited from


@dataclass(frozen=True)
class FieldOfView:
    """How much a default view shows, whatever the shape of its picture. Angles are in radians."""

    horizontal: float = FIELD_OF_VIEW
    vertical: float = FIELD_OF_VIEW
    # As in CSS: a picture contains both angles, or else is covered by them and exceeds neither.
    contain: bool = True

    @classmethod
    def within(cls, cameras: Sequence[Camera]) -> FieldOfView:
        """What most of them see on both sides of their axis."""
        slopes = [
            (min(c.cx, c.width - c.cx) / c.fx, min(c.cy, c.height - c.cy) / c.fy) for c in cameras
        ]
        # A picture that was cropped far off its axis still shows half of its own extent.
        least = [(c.width / c.fx / 4, c.height / c.fy / 4) for c in cameras]
        usual = np.quantile(np.maximum(slopes, least), 0.5, axis=0, method="lower")
        horizontal, vertical = (2 * np.arctan(usual)).tolist()
        return cls(horizontal, vertical, contain=False)

    def focal(self, width: int, height: int) -> float:
        focals = focal_for(self.horizontal, width), focal_for(self.vertical, height)
        return min(focals) if self.contain else max(focals)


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

    @classmethod
    def along(cls, camera: Camera, depth: float, up: Array) -> Framing:
        """The camera's own place and aim, unless that is nearly straight up or down."""
        forward, rise = camera.rotation[2], camera.rotation[2] @ up
        if abs(rise) > np.sin(STEEPEST):
            level = unit(heading_of(camera.rotation, up))
            forward = np.cos(STEEPEST) * level + np.copysign(np.sin(STEEPEST), rise) * up
        return cls(camera.eye, camera.eye + depth * forward, up)

    @classmethod
    def towards(cls, eye: Array, target: Array, up: Array) -> Framing:
        """Likewise, for a view that is given by two points."""
        top = np.eye(3)[np.abs(target - eye).argmin()]  # only a view along `up` needs its own top
        camera = Camera.looking_at(eye, target, up + 1e-6 * top, 1, 1, 1)
        return cls.along(camera, float(np.linalg.norm(target - eye)), up)

    def at(self, distance: float) -> Framing:
        """The same view of the target, from nearer or further."""
        eye = self.eye + (1 - distance / self.distance) * (self.target - self.eye)
        return Framing(eye, self.target, self.up)

    def axes(self) -> Array:
        """Rows: to the viewer's right, level and ahead, and up."""
        right = unit(np.cross(self.target - self.eye, self.up))
        return np.array([right, np.cross(self.up, right), self.up])

    def camera(self, width: int, height: int, angles: FieldOfView | None = None) -> Camera:
        focal = (angles or FieldOfView()).focal(width, height)
        return Camera.looking_at(self.eye, self.target, self.up, focal, width, height)

    def all_round(self, count: int = 48, side: int = 512) -> list[Camera]:
        """A spiral of cameras at this distance, from below the target to nearly above it."""
        x, y, z = golden_spiral(np.linspace(-0.5, 0.95, count)).T
        offsets = np.column_stack([y, -x, z])
        eyes, focal = (
            self.target + self.distance * offsets @ self.axes(),
            focal_for(FIELD_OF_VIEW, side),
        )
        return [Camera.looking_at(eye, self.target, self.up, focal, side, side) for eye in eyes]

    def from_within(self, count: int = 64, side: int = 768) -> list[Camera]:
        """For a scene that surrounds this view. At about its height, half of them circle the
        target, and half stand between the two and look every way."""
        axes, offset, cameras = self.axes(), self.eye - self.target, []
        rise, back = offset @ self.up * self.up, -offset @ axes[1]
        headings = golden_spiral(np.zeros(count))[:, [1, 0]] @ axes[:2]
        for index, heading in enumerate(headings):
            share, sight = index / count, back * heading - rise
            if index % 2:
                eye = self.eye + share * back * axes[1]
            else:
                eye = self.target + rise - (1 - share / 2) * back * heading
                sight = self.target - eye
            cameras.append(
                Camera.looking_at(eye, eye + sight, self.up, focal_for(1.2, side), side, side)
            )
        return cameras


def golden_spiral(heights: Array) -> Array:
    """Unit vectors [N, 3] at those heights, each a golden angle round from the last."""
    turns, radii = np.pi * (3 - np.sqrt(5)) * np.arange(len(heights)), np.sqrt(1 - heights**2)
    return np.column_stack([radii * np.cos(turns), radii * np.sin(turns), heights])


def focal_for(field_of_view: float, pixels: int) -> float:
    return float(pixels / 2 / np.tan(field_of_view / 2))


def field_of_view(camera: Camera) -> float:
    """Vertical, in radians."""
    return float(2 * np.arctan(camera.height / 2 / camera.fy))


def heading_of(rotation: Array, up: Array) -> Array:
    """The level direction, of any length, that a camera faces. Looking down, that is its top's."""
    _, down, forward = rotation
    rise = forward @ up
    ahead = np.sqrt(max(0, 1 - rise**2)) * forward + rise * down
    level: Array = ahead - (ahead @ up) * up
    return level


def unit(vector: Array) -> Array:
    return vector / np.linalg.norm(vector)
