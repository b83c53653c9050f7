"""Rough surface points for a capture that has none, from where its photos agree."""

import math

import numpy as np
from numpy.typing import NDArray

from impasto.core.camera import Array, Camera
from impasto.core.protocols import ViewSource
from impasto.core.view import SeedPoints, View

POINTS = 10_000
KEPT_SHARE = 0.8  # of them, those that the photos agree on best
SOURCE_VIEWS = 40
NEIGHBOURS = 4
SIDE = 128  # pixels on the longer side of the images compared
DEPTHS = 32  # tried along each ray
DEPTH_RANGE = (0.4, 2.5)  # of the distance to where the cameras look
WORST_MISMATCH = 60.0  # of 255; beyond it, the point is taken to be hidden from that neighbour


def spread_indices(count: int, most: int) -> list[int]:
    return list(range(count)) if count <= most else [i * count // most for i in range(most)]


def points_from_photos(views: ViewSource, random: np.random.Generator) -> SeedPoints:
    """Each of some random pixels takes the depth at which other photos look most like it."""
    cameras = views.cameras
    eyes = np.array([camera.eye for camera in cameras])
    sources = spread_indices(len(cameras), SOURCE_VIEWS)
    distances = _focus_distances(list(cameras))

    def small(index: int) -> View:
        camera = cameras[index]
        return views.view(index, max(1.0, max(camera.width, camera.height) / SIDE))

    # Any photo with alpha can rule a point out, from however far round it was taken.
    silhouettes = [v for v in map(small, spread_indices(len(cameras), 8)) if v.has_alpha]
    positions, colours = [], []
    for index in sources:
        view = small(index)
        cells = np.argwhere(view.opaque().numpy())[:, ::-1]
        cells = random.permutation(cells)[: POINTS // len(sources)]
        colour = view.pixels.numpy()[:3, cells[:, 1], cells[:, 0]].T
        steps = (np.arange(DEPTHS) + random.random((len(cells), 1))) / DEPTHS
        depths = distances[index] * DEPTH_RANGE[0] * (DEPTH_RANGE[1] / DEPTH_RANGE[0]) ** steps
        points = eyes[index] + view.camera.rays_through(cells + 0.5)[:, None] * depths[..., None]

        costs = random.random(depths.shape)  # less than one level of colour: it only breaks ties
        for other in np.linalg.norm(eyes - eyes[index], axis=1).argsort()[1 : NEIGHBOURS + 1]:
            seen, inside = _look_up(small(other), points)
            mismatch = np.abs(seen[..., :3] - colour[:, None].astype(np.float32)).mean(axis=2)
            costs += np.where(inside, mismatch.clip(max=WORST_MISMATCH), WORST_MISMATCH / 2)
        for silhouette in silhouettes:
            seen, inside = _look_up(silhouette, points)
            costs += WORST_MISMATCH * np.where(inside, NEIGHBOURS * (seen[..., 3] == 0), 1)
        best = costs.min(axis=1).argsort()[: math.ceil(KEPT_SHARE * len(cells))]
        positions.append(points[best, costs[best].argmin(axis=1)])
        colours.append(colour[best])
    return SeedPoints(np.concatenate(positions), np.concatenate(colours))


def _focus_distances(cameras: list[Camera]) -> Array:
    """From each camera to the point nearest to all their axes.

    Where the axes do not meet ahead, as in a forward-facing capture, the cameras' spread stands in.
    """
    eyes = np.array([camera.eye for camera in cameras])
    forwards = np.array([camera.rotation[2] for camera in cameras])
    eyes -= eyes.mean(axis=0)
    across = np.eye(3) - forwards[:, :, None] * forwards[:, None, :]
    focus = np.linalg.lstsq(across.sum(axis=0), (across @ eyes[..., None]).sum(axis=0), 1e-3)[0]
    ahead = ((focus[:, 0] - eyes) * forwards).sum(axis=1)
    spread = float(np.linalg.norm(eyes, axis=1).max()) or 1.0
    return np.where(ahead > 0.1 * spread, ahead, 2 * spread)


def _look_up(view: View, points: Array) -> tuple[NDArray[np.uint8], NDArray[np.bool_]]:
    """The pixel that each of the points [..., 3] falls in, and whether it falls in any."""
    pixels, _, inside = view.camera.pixels_of(points.reshape(-1, 3))
    x, y = np.where(inside[:, None], pixels, 0).astype(int).T
    seen = view.pixels.numpy()[:, y, x].T
    return seen.reshape(*points.shape[:-1], len(view.pixels)), inside.reshape(points.shape[:-1])
