"""Poses the clips of a moving scene: from a hand, from a tripod, or from several fixed cameras."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from impasto.core.callbacks import Report
from impasto.core.camera import spread_indices
from impasto.data.sfm import failures, motion, tripod
from impasto.data.sfm.correspondences import Correspondences, Matched, Search
from impasto.data.sfm.fixed_cameras import pose_fixed_cameras
from impasto.data.sfm.job import IMAGES, RawPhoto
from impasto.data.sfm.mapping import Model
from impasto.data.sfm.pairs import Pair
from impasto.data.sfm.posing import FIRST, SECOND, Attempt, Posing, in_more_detail

# A clip's frames are so close together that few features each are enough.
SEARCH = FIRST._replace(detail=replace(FIRST.detail, count=1400), in_time=2, alike=2)
GAPS = 4, 8, 16  # in frames; over the longer ones, a slow thing has moved enough to be seen to
SAMPLE = 24  # frames of a clip, that say whether its camera is fixed
# In tolerances of a match: a camera with less only turns, or does if it cannot be posed otherwise.
LEAST_PARALLAX, MOST_PARALLAX = 1.0, 4.0


class StillCorrespondences(Correspondences):
    """Between what stands still. The first pairs say what moves, for any later ones too."""

    _moving: list[NDArray[np.bool_]] | None = None
    matches: dict[Pair, NDArray[np.uint32]]  # of the pairs that were matched last

    def _first_pairs(self, search: Search) -> set[Pair]:
        frames = range(len(self._photos))
        spans = {(a, a + gap) for a in frames[::2] for gap in GAPS if a + gap in frames}
        return super()._first_pairs(search) | spans

    def _usable(self, found: Iterable[Matched]) -> Iterable[Matched]:
        every = dict(found)
        moving = self._moving or motion.moving_features(self._photos, self.features, every)
        self._moving, self.matches = moving, {}
        for (a, b), rows in every.items():
            self.matches[a, b] = rows[~(moving[a][rows[:, 0]] | moving[b][rows[:, 1]])]
        return self.matches.items()


def pose_clips(
    project: Path,
    photos: Sequence[RawPhoto],
    work: Path,
    threads: int,
    report: Report,
    on_model: Callable[[Model], None],
) -> Posing:
    """Each clip's frames are together and in order, and share a `device`."""
    clips: dict[str, list[RawPhoto]] = {}
    for photo in photos:
        clips.setdefault(photo.device, []).append(photo)
    report("Looking for a tripod", 0)
    samples = ([project / IMAGES / photo.name for photo in _sample_of(c)] for c in clips.values())
    if not any(photo.panorama for photo in photos) and all(map(motion.is_fixed, samples)):
        if len(clips) > 1:
            return pose_fixed_cameras(project, [*clips.values()], work, threads, report, on_model)
        return Posing(tripod.model_of(project, photos, tripod.Turns.none(photos)), {})

    found = StillCorrespondences(project, photos, SEARCH, work / "still", threads, report)
    turns = tripod.turns_of(photos, found.features, found.matches) if len(clips) == 1 else None
    parallax = np.inf if turns is None else turns.parallax
    posing = Posing(None, {photo.name: "" for photo in photos})
    if parallax >= LEAST_PARALLAX:
        posing = Attempt(project, photos, found, threads, report, on_model).run()
    if turns is not None and parallax < MOST_PARALLAX and not posing.is_enough(len(photos)):
        lost = [photo.name for i, photo in enumerate(photos) if i not in turns.rotations]
        return Posing(tripod.model_of(project, photos, turns), dict.fromkeys(lost, failures.WEAK))
    if posing.is_enough(len(photos)):
        return posing
    report = in_more_detail(report)
    # With every feature this time, in case too many were taken to move.
    every = Correspondences(project, photos, SECOND, work / "again", threads, report)
    again = Attempt(project, photos, every, threads, report, on_model).run()
    return min(posing, again, key=lambda own: len(own.failures))


def _sample_of(clip: Sequence[RawPhoto]) -> list[RawPhoto]:
    return [clip[index] for index in spread_indices(len(clip), SAMPLE)]
