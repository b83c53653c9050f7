"""What the tracer renders: bodies under a painted dome, in a world with -y up."""

import math
from dataclasses import dataclass

import numpy as np

from impasto.demo.materials import Material
from impasto.demo.shapes import Shape
from impasto.demo.vectors import Floats, column, dot, transform

WORLD_UP = (0.0, -1.0, 0.0)
WORLD_FROM_UPRIGHT = np.array([[1, 0, 0], [0, 0, -1], [0, 1, 0]], dtype=np.float32)


def in_world(x: float, y: float, height: float) -> Floats:
    """A world vector [3, 1] from upright coordinates, in which z is up."""
    return transform(WORLD_FROM_UPRIGHT, column([x, y, height]))


@dataclass(frozen=True)
class Body:
    shape: Shape
    material: Material
    position: Floats  # [3, 1]
    world_from_local: Floats  # [3, 3]

    def to_local(self, points: Floats) -> Floats:
        return transform(self.world_from_local.T, points - self.position)


def placed(
    shape: Shape,
    material: Material,
    at: tuple[float, float, float],
    turn: float = 0.0,
    tilt: float = 0.0,
) -> Body:
    """A body at upright coordinates, tilted about x and then turned about z, in degrees."""
    cos, sin = math.cos(math.radians(tilt)), math.sin(math.radians(tilt))
    tilted = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    cos, sin = math.cos(math.radians(turn)), math.sin(math.radians(turn))
    turned = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    rotation = (WORLD_FROM_UPRIGHT @ turned @ tilted).astype(np.float32)
    return Body(shape, material, in_world(*at), rotation)


@dataclass(frozen=True)
class Light:
    """A distant lamp."""

    towards: Floats  # [3, 1] unit
    colour: Floats  # [3, 1]
    softness: float | None = None  # its angular radius; None casts no shadow


@dataclass(frozen=True)
class DemoScene:
    bodies: tuple[Body, ...]
    lights: tuple[Light, ...]
    sky: Floats  # [3, 1] ambient light from above
    bounce: Floats  # [3, 1] ambient light from below
    dome: Material  # unlit, on a sphere about the origin
    dome_radius: float

    def distance(self, points: Floats) -> Floats:
        """From world points to the nearest surface: zero on it, and negative inside a body."""
        to_dome = self.dome_radius - np.sqrt(dot(points, points))
        to_bodies = [body.shape.distance(body.to_local(points)) for body in self.bodies]
        nearest: Floats = np.min([to_dome, *to_bodies], axis=0)
        return nearest
