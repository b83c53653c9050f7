"""Solids as signed distances (negative inside), each in its own frame with z up."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from impasto.demo.vectors import Floats, column, dot, hypot


@dataclass(frozen=True)
class Shape:
    """A solid, and a cylinder about the z axis that holds it."""

    distance: Callable[[Floats], Floats]
    radius: float
    bottom: float
    top: float


def ball(radius: float) -> Shape:
    return Shape(lambda points: np.sqrt(dot(points, points)) - radius, radius, -radius, radius)


def block(length: float, width: float, height: float, rounding: float) -> Shape:
    half = column([length, width, height]) / 2

    def distance(points: Floats) -> Floats:
        excess = np.abs(points) - (half - rounding)
        outside = np.maximum(excess, 0)
        to_core: Floats = np.sqrt(dot(outside, outside)) + np.minimum(excess.max(axis=0), 0)
        return to_core - rounding

    return Shape(distance, float(np.hypot(length, width)) / 2, -height / 2, height / 2)


def ring(radius: float, thickness: float) -> Shape:
    def profile(r: Floats, z: Floats) -> Floats:
        return hypot(r - radius, z) - thickness

    return _turned(profile, radius + thickness, -thickness, thickness)


def slab(radius: float, thickness: float) -> Shape:
    """A disc with a rounded rim, whose top lies at z = 0."""
    half = thickness / 2

    def profile(r: Floats, z: Floats) -> Floats:
        return hypot(np.maximum(r - (radius - half), 0), z + half) - half

    return _turned(profile, radius, -thickness, 0)


def vase() -> Shape:
    def profile(r: Floats, z: Floats) -> Floats:
        belly = _blend(hypot(r, z - 0.68) - 0.43, hypot(r, z - 0.14) - 0.22, 0.42)
        neck = hypot(r, z - np.clip(z, 1.0, 1.42)) - 0.125
        lip = hypot(r - 0.19, z - 1.53) - 0.03
        outside = _blend(_blend(belly, neck, 0.16), lip, 0.13)
        bore = hypot(r, np.minimum(z - 1.15, 0)) - 0.085
        return np.maximum(-_blend(-outside, bore, 0.04), -z)

    return _turned(profile, 0.46, 0, 1.58)


def bowl() -> Shape:
    def profile(r: Floats, z: Floats) -> Floats:
        wall = np.abs(hypot(r, z - 0.66) - 0.6) - 0.025
        foot = hypot(r - 0.2, z - 0.035) - 0.035
        return _blend(-_blend(-wall, 0.4 - z, 0.04), foot, 0.03)

    return _turned(profile, 0.58, -0.005, 0.4)


def pear() -> Shape:
    def distance(points: Floats) -> Floats:
        x, y, z = points
        r = hypot(x - 0.12 * np.maximum(z - 0.25, 0) ** 2, y)
        flesh = _blend(hypot(r, z - 0.23) - 0.23, hypot(r, z - 0.53) - 0.1, 0.2)
        stalk = hypot(r, z - np.clip(z, 0.5, 0.75)) - 0.016
        return np.minimum(flesh, stalk)

    return Shape(distance, 0.25, 0, 0.77)


def _turned(
    profile: Callable[[Floats, Floats], Floats], radius: float, bottom: float, top: float
) -> Shape:
    """The solid that a distance in (radius, height) sweeps out on a lathe."""
    return Shape(
        lambda points: profile(hypot(points[0], points[1]), points[2]), radius, bottom, top
    )


def _blend(a: Floats, b: Floats, reach: float) -> Floats:
    """A union with a fillet where the two surfaces come within `reach` of each other."""
    overlap = np.maximum(reach - np.abs(a - b), 0)
    union: Floats = np.minimum(a, b) - overlap * overlap * (0.25 / reach)
    return union
