"""Finds where a capture's subject is, and whether anything lies beyond it."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from impasto.core.camera import Array, meeting_point, spread_indices, typical_depth
from impasto.core.protocols import ViewSource, view_within
from impasto.core.view import View
from impasto.core.world_frame import WorldFrame
from impasto.nerf.space import Space

SHELL = 1.0
INSIDE = 0.8  # of the capture's points lie in the box
RADIUS_OF_DISTANCE = 0.6  # for a subject that is known only by the cameras' looking at it
FINEST_PIXEL = 1 / 1000  # radii; larger photos get no finer fields
LEAST_STEP = 1 / 300
UNBOUNDED_STEP = 2.0  # times longer; such rays cross far more that is not empty
LEAST_CLEAR = 0.9  # of the edges of the photos of an object on nothing

_FEWEST_SEEDS = 16
_HULL_SIDE, _HULL_VIEWS, _HULL_PIXELS = 40, 24, 96


def place(views: ViewSource, frame: WorldFrame, step: float) -> tuple[Space, float, Array]:
    """The space; a pixel's width at the subject, in it; and points [N, 3] that stand for the
    subject, in it. `step` is in those pixels."""
    cameras, seeds = views.cameras, views.seed_points()
    eyes, focus = np.array([camera.eye for camera in cameras]), meeting_point(cameras)
    if focus is not None and np.median([c.pixels_of(focus[None])[1] for c in cameras]) <= 0:
        focus = None  # they look outwards
    distance = frame.extent if focus is None else float(np.median(_lengths(eyes - focus)))
    reach = None
    if focus is not None and (hull := _hull(views, focus, distance)) is not None:
        points, low, high = hull
        centre, radius = (low + high) / 2, float((high - low).max()) / 2
        reach = tuple(((high - low) / (2 * radius)).tolist())
    elif seeds is not None and len(seeds.positions) >= _FEWEST_SEEDS:
        points, centre = seeds.positions, np.median(seeds.positions, axis=0)
        radius = float(np.quantile(np.abs(points - centre).max(axis=1), INSIDE)) or frame.extent
    else:
        if focus is not None:
            centre, radius = focus, RADIUS_OF_DISTANCE * distance
        else:  # a subject lies a few times the cameras' spread ahead of them
            heading = np.mean([camera.rotation[2] for camera in cameras], axis=0)
            centre, radius = eyes.mean(axis=0) + 3 * frame.extent * heading, 3 * frame.extent
        points = centre + radius * np.random.default_rng(0).uniform(-0.5, 0.5, (4096, 3))
    depth = (typical_depth(cameras, points) or radius) / radius
    pixel = max(depth / float(np.median([camera.fx for camera in cameras])), FINEST_PIXEL)
    shell, near = SHELL if reach is None else 0.0, frame.near / radius
    step = max(pixel * step * (UNBOUNDED_STEP if reach is None else 1), LEAST_STEP)
    space = Space(tuple(centre.tolist()), radius, reach, shell, near, step, depth)
    return space, pixel, space.from_scene(points)


def _lengths(vectors: Array) -> Array:
    lengths: Array = np.linalg.norm(vectors, axis=-1)
    return lengths


def _hull(views: ViewSource, focus: Array, distance: float) -> tuple[Array, Array, Array] | None:
    """The points that no photo sees through, and a box around them, if the photos close one."""
    chosen = spread_indices(len(views.cameras), _HULL_VIEWS)
    small = [view_within(views, index, _HULL_PIXELS) for index in chosen]
    if not all(view.has_alpha for view in small):
        return None
    # The cameras' fields of view close a volume too, so alpha must show that nothing goes on.
    edges = [a[[0, -1]].flatten() for view in small for a in (view.pixels[3], view.pixels[3].T)]
    if float((torch.cat(edges) == 0).float().mean()) < LEAST_CLEAR:
        return None
    low, high = focus - distance, focus + distance
    for attempt in range(2):  # the second, within the first's box, is finer
        axes = np.linspace(low, high, _HULL_SIDE).T
        points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 3)
        spacing = (high - low) / (_HULL_SIDE - 1)
        points = points[_survivors(small, points, float(_lengths(spacing)) / 2)]
        if len(points) == 0 or (attempt == 0 and np.abs(points - focus).max() > 0.9 * distance):
            return None
        low, high = points.min(axis=0) - spacing, points.max(axis=0) + spacing
    return points, low, high


def _survivors(views: Sequence[View], points: Array, slack: float) -> NDArray[np.bool_]:
    """Which points are in most pictures, and in none further than `slack` from what is there."""
    from scipy.ndimage import binary_dilation  # slow to import

    seen, cut = np.zeros(len(points)), np.zeros(len(points), bool)
    for view in views:
        pixels, depths, inside = view.camera.pixels_of(points)
        if not inside.any():
            continue
        there = (view.pixels[3] > 0) if view.mask is None else (view.pixels[3] > 0) | ~view.mask
        margin = 1 + round(slack * view.camera.fx / float(np.median(depths[inside])))
        x, y = pixels[inside].astype(int).T
        cut[inside] |= ~binary_dilation(there.numpy(), iterations=margin)[y, x]
        seen += inside
    survivors: NDArray[np.bool_] = ~cut & (seen > len(views) / 2)
    return survivors
