"""Finds the few cameras that a failed solve or a lost tracker has thrown far from the scene."""

from collections.abc import Sequence

import numpy as np

from impasto.core.camera import Array, Camera, typical_depth
from impasto.core.view import SeedPoints

# A stray is this many times as far out as all other cameras. Points give a second test, so with
# them a smaller gap will do.
GAP, GAP_WITHOUT_POINTS = 10, 100
MOST_STRAYS = 0.4  # of the cameras
_GRID, _FEWEST_CELLS = 16, 8  # a real distant photo has points in more cells of this grid


def stray_cameras(cameras: Sequence[Camera], seeds: SeedPoints | None) -> list[int]:
    """A telephoto, an overview or a second site is far off too, but has points across its view."""
    eyes = np.array([camera.eye for camera in cameras])
    distances = np.linalg.norm(eyes - np.median(eyes, axis=0), axis=1)
    order = distances.argsort()
    fewest = len(cameras) - int(MOST_STRAYS * len(cameras))
    inner = [cameras[index] for index in order[:fewest]]
    depth = None if seeds is None else typical_depth(inner, seeds.positions)
    gap = GAP_WITHOUT_POINTS if depth is None else GAP
    for count in range(fewest, len(cameras)):
        reach = max(distances[order[count - 1]], depth or 0)
        if distances[order[count]] > gap * reach > 0:
            far = sorted(order[count:].tolist())
            return [i for i in far if seeds is None or not _shows(cameras[i], seeds.positions)]
    return []


def _shows(camera: Camera, points: Array) -> bool:
    pixels, _, inside = camera.resized(_GRID, _GRID).pixels_of(points[:: 1 + len(points) // 50_000])
    return len(np.unique(pixels[inside].astype(int), axis=0)) >= _FEWEST_CELLS
