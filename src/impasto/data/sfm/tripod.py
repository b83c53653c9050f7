"""Poses a clip whose camera stays in one place, and at most turns.

Nothing then measures depth, so the points are put on a sphere round the camera.
"""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from scipy.optimize import minimize_scalar

from impasto.core.camera import Array, spread_indices
from impasto.data.poses.colmap_library import pycolmap
from impasto.data.sfm.database import USUAL_FOCAL
from impasto.data.sfm.features import Features
from impasto.data.sfm.job import IMAGES, RawPhoto
from impasto.data.sfm.mapping import Model
from impasto.data.sfm.motion import Matches, spread_out, tolerance_of

FOCALS = 0.3, 4.0  # of the longer side
LEAST_TURN = np.radians(3)  # that says anything of the focal length
MOST_POINTS = 20_000
_GRID, _SAMPLED_PHOTOS = 128, 24  # points along a photo's longer side
_FEWEST, _SAMPLED_PAIRS, _REWEIGHTINGS, _SWEEPS = 12, 40, 5, 8


class Turns(NamedTuple):
    rotations: dict[int, Array]  # camera from world, of the frames that could be matched
    focal: float
    parallax: float  # what turning leaves unexplained, in tolerances of a match

    @classmethod
    def none(cls, photos: Sequence[RawPhoto]) -> "Turns":
        return cls(
            dict.fromkeys(range(len(photos)), np.eye(3)), USUAL_FOCAL * _side(photos[0]), 0.0
        )


def turns_of(
    photos: Sequence[RawPhoto], features: Sequence[Features], matches: Matches
) -> Turns | None:
    """Those that explain the matches best, if those join most of the frames."""
    photo, ends = photos[0], {}
    for (first, second), rows in matches.items():
        here, there = features[first].positions[rows[:, 0]], features[second].positions[rows[:, 1]]
        if len(kept := spread_out(here, photo)) >= _FEWEST:
            ends[first, second] = np.stack([here[kept], there[kept]]).astype(float)
    joined = {min(ends, default=(0, 0))[0]}
    for first, second in sorted(ends, key=max):
        joined |= {second} if first in joined else set()
    ends = {pair: own for pair, own in ends.items() if joined.issuperset(pair)}
    if photo.panorama or len(joined) <= max(1, len(photos) / 2):
        return None
    widest = sorted(ends.values(), key=lambda own: -np.median(np.abs(own[0] - own[1])))
    sample = widest[: max(1, len(widest) // 4)][:: 1 + len(widest) // (4 * _SAMPLED_PAIRS)]

    def misses(focal: float) -> float:
        fits = (_fitted(_rays(own[0], photo, focal), _rays(own[1], photo, focal)) for own in sample)
        return focal * float(np.mean([np.quantile(angles, 0.6) for _, angles in fits]))

    bounds = np.log(FOCALS) + np.log(_side(photo))
    focal = float(
        np.exp(minimize_scalar(lambda x: misses(np.exp(x)), bounds=bounds, method="bounded").x)
    )
    if np.median(np.linalg.norm(sample[0][0] - sample[0][1], axis=1)) < LEAST_TURN * focal:
        focal = USUAL_FOCAL * _side(photo)
    rays = {pair: _rays(own, photo, focal) for pair, own in ends.items()}
    return Turns(_rotations(rays), focal, misses(focal) / tolerance_of(photo))


def model_of(project: Path, photos: Sequence[RawPhoto], turns: Turns) -> Model:
    model, photo = Model(), photos[0]
    lens = [turns.focal, photo.width / 2, photo.height / 2]
    size = {"width": photo.width, "height": photo.height}
    model.add_camera_with_trivial_rig(
        pycolmap.Camera(camera_id=1, model="SIMPLE_PINHOLE", params=lens, **size)
    )
    for index, rotation in turns.rotations.items():
        image = pycolmap.Image(name=photos[index].name, camera_id=1, image_id=index + 1)
        model.add_image_with_trivial_frame(
            image, pycolmap.Rigid3d(np.pad(rotation, ((0, 0), (0, 1))))
        )
    posed = sorted(turns.rotations)
    sample = [posed[place] for place in spread_indices(len(posed), _SAMPLED_PHOTOS)]
    positions, colours = zip(
        *(_grid_of(project / IMAGES / photos[i].name) for i in sample), strict=True
    )
    rays = (_rays(own, photo, turns.focal) for own in positions)
    places = np.vstack([own @ turns.rotations[i] for i, own in zip(sample, rays, strict=True)])
    # The frames overlap, so each direction keeps one point.
    cells = np.rint(places * turns.focal * _GRID / _side(photo))
    rows, every = np.unique(cells, axis=0, return_index=True)[1], np.vstack(colours)
    for row in rows[:: 1 + len(rows) // MOST_POINTS]:
        model.add_point3D(places[row], pycolmap.Track(), every[row])
    return model


def _grid_of(path: Path) -> tuple[Array, NDArray[np.uint8]]:
    """Places all over a photo, and its colours there."""
    with Image.open(path) as file:
        (small := file.convert("RGB")).thumbnail((_GRID, _GRID))
        scale = np.divide(file.size, small.size)
    places = np.indices(small.size[::-1])[::-1].reshape(2, -1).T
    return (places + 0.5) * scale, np.asarray(small).reshape(-1, 3)


def _rotations(rays: dict[tuple[int, int], Array]) -> dict[int, Array]:
    """Each frame is fitted to those before it, and then again and again to all of its partners."""
    partners: defaultdict[int, list[tuple[int, Array, Array]]] = defaultdict(list)
    for (first, second), (here, there) in rays.items():
        partners[first].append((second, there, here))
        partners[second].append((first, here, there))
    rotations = dict.fromkeys(sorted(partners), np.eye(3))
    for sweep in range(_SWEEPS):
        for index in sorted(partners)[not sweep :]:
            used = [own for own in partners[index] if sweep or own[0] < index]
            world = np.vstack([theirs @ rotations[other] for other, theirs, _ in used])
            rotations[index] = _fitted(world, np.vstack([ours for *_, ours in used]))[0]
    return rotations


def _fitted(first: Array, second: Array) -> tuple[Array, Array]:
    """The rotation from the first rays to the second, by Kabsch's method with Cauchy's weights,
    and the angle by which each misses."""
    weights = np.ones(len(first))
    for _ in range(_REWEIGHTINGS):
        left, _, right = np.linalg.svd((second * weights[:, None]).T @ first)
        rotation = left * [1, 1, np.linalg.det(left @ right)] @ right
        angles = np.linalg.norm(first @ rotation.T - second, axis=1)
        weights = 1 / (1 + np.square(angles / (np.median(angles) + 1e-9)))
    return rotation, angles


def _rays(positions: Array, photo: RawPhoto, focal: float) -> Array:
    slopes = (positions - np.array([photo.width, photo.height]) / 2) / focal
    rays = np.concatenate([slopes, np.ones_like(slopes[..., :1])], axis=-1)
    unit: Array = rays / np.linalg.norm(rays, axis=-1, keepdims=True)
    return unit


def _side(photo: RawPhoto) -> int:
    return max(photo.width, photo.height)
