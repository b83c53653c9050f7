"""Lays one run's coordinates on another capture's, by the photos that they share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import numpy as np

from impasto.core.camera import Array
from impasto.core.trim import Box
from impasto.data.capture import Photo
from impasto.splat.formats.file import SplatFile
from impasto.splat.transform import transformed

FEWEST_PAIRS = 3
# Two solves of the same photos differ by a fraction of these, at the median.
MOST_ANGLE = np.radians(3)
MOST_SHIFT = 0.1  # of the cameras' spread

Pair = tuple[Photo, Photo]  # an earlier run's, and the same photo in a new capture


@dataclass(frozen=True, eq=False)
class Similarity:
    """x ↦ scale · rotation · x + shift."""

    scale: float
    rotation: Array
    shift: Array

    @classmethod
    def identity(cls) -> Similarity:
        return cls(1.0, np.eye(3), np.zeros(3))

    @property
    def is_identity(self) -> bool:
        return self.scale == 1 and (self.rotation == np.eye(3)).all() and not self.shift.any()

    def of_points(self, points: Array) -> Array:
        return self.scale * points @ self.rotation.T + self.shift

    def between(self, old_origin: Array, new_origin: Array) -> Similarity:
        """The same map, for coordinates that have had those origins subtracted."""
        return replace(self, shift=self.of_points(old_origin) - new_origin)

    def of_box(self, box: Box) -> Box:
        return Box(self.of_points(box.centre), box.axes @ self.rotation.T, self.scale * box.size)

    def of_file(self, file: SplatFile) -> SplatFile:
        """The shift goes into the offset, where float64 holds it."""
        assert file.rotation is None
        motion = file.motion and file.motion.turned(self.scale * self.rotation)
        gaussians = transformed(file.gaussians, self.rotation, scale=self.scale)
        offset = tuple(self.of_points(np.array(file.offset)).tolist())
        return replace(file, gaussians=gaussians, motion=motion, offset=offset)


def common_photos(old: Sequence[Photo], new: Sequence[Photo]) -> list[Pair]:
    """By content, so that they may have been renamed, and then by name, as they may have been
    shrunk or saved again. A video's frames all have its digest, and so go by name."""
    keys: tuple[Callable[[Photo], str | None], ...] = (
        lambda photo: photo.digest,
        lambda photo: photo.name,
        lambda photo: PurePosixPath(photo.name).stem,
    )
    pairs: list[Pair] = []
    for key in keys:
        ours, theirs = _by_unique_key(old, key), _by_unique_key(new, key)
        pairs += [(photo, theirs[value]) for value, photo in ours.items() if value in theirs]
        taken = [{pair[side].name for pair in pairs} for side in (0, 1)]
        old = [photo for photo in old if photo.name not in taken[0]]
        new = [photo for photo in new if photo.name not in taken[1]]
    return pairs


def _by_unique_key(photos: Sequence[Photo], key: Callable[[Photo], str | None]) -> dict[str, Photo]:
    counts = Counter(map(key, photos))
    return {value: photo for photo in photos if (value := key(photo)) and counts[value] == 1}


def align(pairs: Sequence[Pair]) -> Similarity | None:
    """None if the pairs are too few, or if no similarity takes their old poses to their new."""
    if len(pairs) < FEWEST_PAIRS:
        return None
    poses = np.array([[photo.camera.camera_from_world for photo in pair] for pair in pairs])
    if np.isclose(poses[:, 0], poses[:, 1], 1e-12, 1e-9).all(axis=(1, 2)).mean() > 0.5:
        return Similarity.identity()
    old, new = (np.array([pair[side].camera.eye for pair in pairs]) for side in (0, 1))
    # Each pair gives the rotation by itself, so cameras along one line settle it too.
    turns = poses[:, 1, :, :3].transpose(0, 2, 1) @ poses[:, 0, :, :3]
    rows = np.arange(len(pairs))
    for _ in range(3):  # a few photos may have been posed wrongly either time
        left, _, right = np.linalg.svd(turns[rows].mean(axis=0))
        rotation = left * [1, 1, np.linalg.det(left @ right)] @ right
        spreads = [np.linalg.norm(eyes[rows].std(axis=0)) for eyes in (old, new)]
        if min(spreads) == 0:
            return None
        scale = float(spreads[1] / spreads[0])
        shift = new[rows].mean(axis=0) - scale * rotation @ old[rows].mean(axis=0)
        found = Similarity(scale, rotation, shift)
        angles = np.arccos((((turns * rotation).sum(axis=(1, 2)) - 1) / 2).clip(-1, 1))
        shifts = np.linalg.norm(found.of_points(old) - new, axis=1) / spreads[1]
        errors = np.maximum(angles / MOST_ANGLE, shifts / MOST_SHIFT)
        rows = errors.argsort()[: max(FEWEST_PAIRS, 2 * len(pairs) // 3)]
    return found if np.median(errors) < 1 else None
