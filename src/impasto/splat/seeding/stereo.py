"""Rough surface points for a capture that has none, from where its photos agree."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from impasto.core.camera import Array, Camera, meeting_point, spread_indices
from impasto.core.protocols import ViewSource, view_within
from impasto.core.view import SeedPoints, View

POINTS = 10_000
KEPT_SHARE = 0.8  # of them, those that the photos agree on best
SOURCE_VIEWS = 40
NEIGHBOURS = 4
WORST_MISMATCH = 60.0  # of 255; beyond it, the point is taken to be hidden from that neighbour
SIDE = 128  # pixels on the longer side of the images compared
DEPTHS = 32  # tried along each ray
DEPTH_RANGE = (0.4, 2.5)  # of the distance to the subject
LEAST_BASELINE = 0.04  # of that distance; a closer neighbour says too little about depth
# Where the cameras' axes do not meet, a few rays look for the subject this far, in their spreads.
SEARCH_RANGE, SEARCH_DEPTHS, SEARCH_RAYS, SEARCH_VIEWS = (0.05, 200), 160, 60, 8


def points_from_photos(
    views: ViewSource, random: np.random.Generator, count: int = POINTS
) -> SeedPoints:
    """Each of some random pixels takes the depth at which other photos look most like it."""
    sweep, sources = Sweep(views, random), spread_indices(len(views.cameras), SOURCE_VIEWS)
    distances = _focus_distances(views.cameras)
    if not np.isfinite(distances).all():
        distances = np.where(np.isfinite(distances), distances, sweep.subject_distance())
    parts = [
        sweep.along_rays(
            index,
            count // len(sources),
            distances[index] * np.geomspace(*DEPTH_RANGE, DEPTHS + 1),
            LEAST_BASELINE * distances[index],
        )
        for index in sources
    ]
    positions, colours = zip(*((part.positions, part.colours) for part in parts), strict=True)
    return SeedPoints(np.concatenate(positions), np.concatenate(colours))


class Sweep:
    def __init__(self, views: ViewSource, random: np.random.Generator) -> None:
        self._views, self._random = views, random

    @cached_property
    def _eyes(self) -> Array:
        return np.array([camera.eye for camera in self._views.cameras])

    @cached_property
    def _silhouettes(self) -> list[View]:
        """Any photo with alpha can rule a point out, from however far round it was taken."""
        some = map(self.small, spread_indices(len(self._eyes), 8))
        return [view for view in some if view.has_alpha]

    def subject_distance(self) -> float:
        spread = _spread(self._eyes)
        if spread == 0:
            return 1.0
        bounds = spread * np.geomspace(*SEARCH_RANGE, SEARCH_DEPTHS + 1)
        return self._median_depth(bounds, LEAST_BASELINE * self._median_depth(bounds, 0))

    def _median_depth(self, bounds: Array, baseline: float) -> float:
        depths = []
        for index in spread_indices(len(self._eyes), SEARCH_VIEWS):
            found = self.along_rays(index, SEARCH_RAYS, bounds, baseline).positions
            depths += self._views.cameras[index].pixels_of(found)[1].tolist()
        return float(np.median(depths or bounds))

    def along_rays(self, index: int, rays: int, bounds: Array, baseline: float) -> SeedPoints:
        view = self.small(index)
        cells = self._random.permutation(np.argwhere(view.opaque().numpy())[:, ::-1])[:rays]
        others = self._neighbours(index, baseline)
        found, costs = self.best_depths(view, cells, bounds, others)
        best = costs.argsort()[: math.ceil(KEPT_SHARE * len(cells))]
        return SeedPoints(found.positions[best], found.colours[best])

    def best_depths(
        self,
        view: View,
        cells: NDArray[np.intp],
        bounds: Array,
        others: Sequence[int],
    ) -> tuple[SeedPoints, Array]:
        """A point for each pixel (x, y), which tries one depth between each two `bounds`, and how
        far the other photos are from agreeing with it."""
        random = self._random
        colour = view.pixels.numpy()[:3, cells[:, 1], cells[:, 0]].T
        depths = bounds[:-1] + np.diff(bounds) * random.random((len(cells), 1))
        points = (
            view.camera.eye + view.camera.rays_through(cells + 0.5)[:, None] * depths[..., None]
        )

        costs = random.random(depths.shape)  # less than one level of colour: it only breaks ties
        for other in others:
            seen, inside = _look_up(self.small(other), points)
            mismatch = np.abs(seen[..., :3] - colour[:, None].astype(np.float32)).mean(axis=2)
            costs += np.where(inside, mismatch.clip(max=WORST_MISMATCH), WORST_MISMATCH / 2)
        for silhouette in self._silhouettes:
            seen, inside = _look_up(silhouette, points)
            costs += WORST_MISMATCH * np.where(inside, NEIGHBOURS * (seen[..., 3] == 0), 1)
        chosen = points[np.arange(len(cells)), costs.argmin(axis=1)]
        return SeedPoints(chosen, colour), costs.min(axis=1)

    def _neighbours(self, index: int, baseline: float) -> list[int]:
        """The nearest that are over `baseline` away, or else the furthest."""
        gaps = np.linalg.norm(self._eyes - self._eyes[index], axis=1)
        first = max(1, min(int((gaps <= baseline).sum()), len(gaps) - NEIGHBOURS))
        others: list[int] = gaps.argsort()[first : first + NEIGHBOURS].tolist()
        return others

    def small(self, index: int) -> View:
        view = view_within(self._views, index, SIDE)
        mask = None if view.mask is None else view.mask.cpu()
        return replace(view, pixels=view.pixels.cpu(), mask=mask)


def _focus_distances(cameras: Sequence[Camera]) -> Array:
    """From each camera to the point nearest to all their axes, or NaN if that is not ahead."""
    focus, eyes = meeting_point(cameras), np.array([camera.eye for camera in cameras])
    if focus is None:
        return np.full(len(cameras), np.nan)
    ahead = ((focus - eyes) * [camera.rotation[2] for camera in cameras]).sum(axis=1)
    return np.where(ahead > 0.1 * _spread(eyes), ahead, np.nan)


def _spread(eyes: Array) -> float:
    return float(np.linalg.norm(eyes - eyes.mean(axis=0), axis=1).max())


def _look_up(view: View, points: Array) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """The pixel that each of the points [..., 3] falls in, and whether it falls in any."""
    pixels, _, inside = view.camera.pixels_of(points.reshape(-1, 3))
    x, y = np.where(inside[:, None], pixels, 0).astype(int).T
    seen = view.pixels.numpy()[:, y, x].T
    return seen.reshape(*points.shape[:-1], len(view.pixels)), inside.reshape(points.shape[:-1])
