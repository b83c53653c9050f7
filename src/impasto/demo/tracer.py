"""Geometric queries on a scene, by sphere tracing: what a ray hits, and how much light gets by.

Directions have unit length. Nothing is sampled at random, so pictures have no noise.
"""

from typing import NamedTuple

import numpy as np

from impasto.demo.scene import Body, DemoScene, Light
from impasto.demo.shapes import Shape
from impasto.demo.vectors import (
    Floats,
    Indices,
    column,
    dot,
    pick,
    smoothstep,
    transform,
    unit,
)

MISS = -1

_TOUCHING = 6e-4  # under a tenth of a pixel at the default size
_MAX_STEPS = 64
_SHADOW_STEP = 0.025  # the shortest: half the wall of the bowl, so that no ray jumps it
_PENUMBRA = 0.22  # how far beyond a body's bounds its soft shadow is followed
_OCCLUSION_PROBES = ((0.04, 0.3), (0.12, 0.35), (0.3, 0.4))  # height above a surface, weight
_TETRAHEDRON = ((1, -1, -1), (-1, -1, 1), (-1, 1, -1), (1, 1, 1))


class Hits(NamedTuple):
    distances: Floats  # [N]
    bodies: Indices  # [N] into DemoScene.bodies, or MISS


class _RaySpans(NamedTuple):
    """The rays that cross a body's bounds, in its frame."""

    rays: Indices
    origins: Floats
    directions: Floats
    near: Floats
    far: Floats


def distances_to_dome(scene: DemoScene, origins: Floats, directions: Floats) -> Floats:
    along = dot(origins, directions)
    half_chord: Floats = np.sqrt(along * along - dot(origins, origins) + scene.dome_radius**2)
    return half_chord - along


def first_hits(scene: DemoScene, origins: Floats, directions: Floats, reach: Floats) -> Hits:
    """A ray that meets no body within its `reach` is a MISS at that distance."""
    hits = Hits(reach.copy(), np.full(len(reach), MISS, dtype=np.intp))
    for index, body in enumerate(scene.bodies):
        rays, starts, steps, t, far = _ray_spans(body, origins, directions, 0.5 * _TOUCHING)
        far = np.minimum(far, hits.distances[rays])
        going = np.flatnonzero(t < far)
        for step in range(_MAX_STEPS):
            if not len(going):
                break
            rays, t, far = rays[going], t[going], far[going]
            starts, steps = pick(starts, going), pick(steps, going)
            gap = body.shape.distance(starts + t * steps)
            t = t + gap
            # A ray that skims a surface creeps along it, so the longer it takes the less it needs.
            tolerance = _TOUCHING * (1 + step / 12)
            touching = np.flatnonzero(gap < tolerance)
            hits.distances[rays[touching]] = t[touching]
            hits.bodies[rays[touching]] = index
            going = np.flatnonzero((gap >= tolerance) & (t < far))
    return hits


def normals_at(body: Body, local_points: Floats) -> Floats:
    """World normals."""
    gradient = np.zeros_like(local_points)
    for corner in map(column, _TETRAHEDRON):
        gradient += corner * body.shape.distance(local_points + 2e-3 * corner)
    return transform(body.world_from_local, unit(gradient))


def visibility(scene: DemoScene, points: Floats, light: Light) -> Floats:
    """The share of a lamp that points see, from how narrowly their rays pass each body."""
    seen: Floats = np.ones_like(points[0])
    if light.softness is None:
        return seen
    for body in scene.bodies:
        if body.shape.top > 0:  # a table top lies below everything, and shades nothing
            towards = np.broadcast_to(light.towards, points.shape)
            spans = _ray_spans(body, points, towards, _PENUMBRA)
            seen[spans.rays] *= smoothstep(-1, 1, _clearance(body.shape, spans, light.softness))
    return seen


def openness(scene: DemoScene, points: Floats, normals: Floats) -> Floats:
    """Ambient occlusion: 1 in the open, falling as bodies crowd the space above a surface."""
    result: Floats = np.ones_like(points[0])
    reach = 2 * _OCCLUSION_PROBES[-1][0]
    for body in scene.bodies:
        centre, radius = _bounding_sphere(body)
        offsets = points - centre
        near = np.flatnonzero(dot(offsets, offsets) < (radius + reach) ** 2)
        local = body.to_local(pick(points, near))
        outwards = transform(body.world_from_local.T, pick(normals, near))
        share = np.ones_like(local[0])
        for height, weight in _OCCLUSION_PROBES:
            room = body.shape.distance(local + height * outwards)
            share *= 1 - 2 * weight * smoothstep(height, -height, room)
        result[near] *= share
    return result


def _clearance(shape: Shape, spans: _RaySpans, softness: float) -> Floats:
    """The least distance from each ray to the shape, in radii of the lamp's cone at that point."""
    _, starts, steps, t, far = spans
    least = np.ones_like(t)
    rays = np.arange(len(t))
    t = np.maximum(t, _SHADOW_STEP)
    while len(rays):
        gap = shape.distance(starts + t * steps)
        narrowest = np.minimum(least[rays], gap / (softness * t))
        least[rays] = narrowest
        t = t + np.maximum(0.7 * np.abs(gap), _SHADOW_STEP)
        going = np.flatnonzero((narrowest > -1) & (t < far))
        rays, t, far = rays[going], t[going], far[going]
        starts, steps = pick(starts, going), pick(steps, going)
    return least


def _bounding_sphere(body: Body) -> tuple[Floats, float]:
    shape = body.shape
    centre = body.position + body.world_from_local[:, 2:] * ((shape.bottom + shape.top) / 2)
    return centre, float(np.hypot(shape.radius, (shape.top - shape.bottom) / 2))


def _ray_spans(body: Body, origins: Floats, directions: Floats, margin: float) -> _RaySpans:
    centre, radius = _bounding_sphere(body)
    offsets = centre - origins
    along = np.maximum(dot(offsets, directions), 0)
    rays = np.flatnonzero(dot(offsets, offsets) - along * along < (radius + margin) ** 2)
    starts = body.to_local(pick(origins, rays))
    steps = transform(body.world_from_local.T, pick(directions, rays))
    near, far = _cylinder_span(body.shape, starts, steps, margin)
    inside = np.flatnonzero(near < far)
    starts, steps = pick(starts, inside), pick(steps, inside)
    return _RaySpans(rays[inside], starts, steps, near[inside], far[inside])


def _cylinder_span(
    shape: Shape, starts: Floats, steps: Floats, margin: float
) -> tuple[Floats, Floats]:
    (x, y, z), (dx, dy, dz) = starts, steps
    # The small terms keep rays along the axis, or square to it, from dividing by zero.
    flat = dx * dx + dy * dy + 1e-12
    climb = dz + np.copysign(np.float32(1e-12), dz)
    middle = -(x * dx + y * dy) / flat
    slack = middle * middle - (x * x + y * y - (shape.radius + margin) ** 2) / flat
    half = np.sqrt(np.maximum(slack, 0))
    low, high = (shape.bottom - margin - z) / climb, (shape.top + margin - z) / climb
    near = np.maximum(np.maximum(middle - half, np.minimum(low, high)), 0)
    return near, np.minimum(middle + half, np.maximum(low, high))
