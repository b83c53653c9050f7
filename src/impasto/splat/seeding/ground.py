"""The ground under a capture's points.

Plain ground has no points of its own, and the nearest ones in a photo are on what stands further
off. A seed at their depth lies under the ground, where photos alone are slow to find it out.
"""

from typing import NamedTuple

import numpy as np
import scipy

from impasto.core.camera import Array

CELLS, LEAST_POINTS, LEAST_CELLS = 16, 8, 6  # across the points; in a cell that counts; of those
LOOSEST = 0.85  # of the points, by the distance to their neighbours; the rest may be false
TOLERANCE = 0.015  # of the cameras' distance from the points, by which a cell's lowest may be off
MOST_TILT, LEAST_SHARE, MOST_BELOW = 0.2, 0.3, 0.15  # a slope; of the cells on it, and under it
_TRIES, _SEEDS_A_CELL = 300, 3


class Ground(NamedTuple):
    """A point x is normal · x − offset above it."""

    normal: Array
    offset: float
    grid: Array  # [N, 3]: points on it, between the things that stand there

    def stopped(self, eye: Array, points: Array) -> Array:
        """Any that are under it come back along their rays from `eye`, to where those meet it."""
        above, heights = eye @ self.normal - self.offset, points @ self.normal - self.offset
        moved: Array = eye + (points - eye) * (above / (above - heights.clip(max=0)))[:, None]
        return moved


def find_ground(points: Array, eyes: Array, up: Array) -> Ground | None:
    """A plane under all the cameras, on which much of the capture stands, if there is one."""
    points = points[:: 1 + len(points) // 20_000]
    if len(points) < LEAST_POINTS * LEAST_CELLS:
        return None
    spacing = (tree := scipy.spatial.KDTree(points)).query(points, [LEAST_POINTS])[0][:, 0]
    points = points[spacing <= np.quantile(spacing, LOOSEST)]
    axes = np.vstack([scipy.linalg.null_space(up[None]).T, up])
    x, y, heights = axes @ points.T
    level = np.column_stack([x, y, np.ones_like(x)])
    side = max(np.ptp(x), np.ptp(y), 1e-30) / CELLS
    cells = np.unique((level[:, :2] // side), axis=0, return_inverse=True)[1].ravel()
    order, counts = np.lexsort([heights, cells]), np.bincount(cells)
    lowest = order[(counts.cumsum() - counts)[counts >= LEAST_POINTS]]
    if len(lowest) < LEAST_CELLS:
        return None
    level, heights, random = level[lowest], heights[lowest], np.random.default_rng(0)
    triples = random.integers(len(lowest), size=(_TRIES, 3))
    planes = (np.linalg.pinv(level[triples]) @ heights[triples, None])[..., 0]
    tolerance = TOLERANCE * np.median(np.linalg.norm(points - eyes.mean(axis=0), axis=1))
    errors = (heights - planes @ level.T) / tolerance
    on, below = np.abs(errors) < 1, (errors <= -1).mean(axis=1)
    scores = (on.mean(axis=1) - 2 * below) * (np.hypot(*planes.T[:2]) < MOST_TILT)
    best = scores.argmax()
    a, b, offset = np.linalg.lstsq(level[on[best]], heights[on[best]])[0]
    normal = np.array([-a, -b, 1]) @ axes
    sound = scores[best] > 0 and on[best].mean() >= LEAST_SHARE and below[best] <= MOST_BELOW
    if not (sound and (eyes @ normal - offset > tolerance).all()):
        return None
    spots = _between(level[on[best], :2], side / _SEEDS_A_CELL)
    grid = np.column_stack([spots, spots @ [a, b] + offset]) @ axes
    return Ground(normal, offset, grid[tree.query(grid)[0] > side / _SEEDS_A_CELL])


def _between(spots: Array, step: float) -> Array:
    """A square grid within the convex hull of some places [N, 2]."""
    lines = (np.arange(own.min(), own.max(), step) for own in spots.T)
    grid = np.stack(np.meshgrid(*lines), axis=2).reshape(-1, 2)
    try:
        inside: Array = grid[scipy.spatial.Delaunay(spots).find_simplex(grid) >= 0]
    except scipy.spatial.QhullError:  # they lie in a line, and so enclose nothing
        return grid[:0]
    return inside
