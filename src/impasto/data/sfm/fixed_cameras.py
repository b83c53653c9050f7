"""Poses fixed cameras from many moments together. Each camera stands for one photo with the
features of them all, so whatever moves through the scene adds matches wherever it goes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from impasto.core.callbacks import Report
from impasto.data.poses.colmap_library import pycolmap
from impasto.data.sfm.correspondences import Correspondences, Search
from impasto.data.sfm.features import Features, find_features
from impasto.data.sfm.job import RawPhoto
from impasto.data.sfm.mapping import Model
from impasto.data.sfm.matching import match
from impasto.data.sfm.pairs import Pair
from impasto.data.sfm.posing import SECOND, Attempt, Posing

SEARCH = SECOND._replace(detail=replace(SECOND.detail, count=5000), alike=8)
MOST_FRAMES, MOMENTS = 160, (4, 40)  # of all the cameras together; the least and the most
SAME_PLACE = 2.0  # pixels, within which features of different moments are one


class PooledCorrespondences(Correspondences):
    """Only features of one moment are matched with each other."""

    def __init__(
        self,
        project: Path,
        clips: Sequence[Sequence[RawPhoto]],
        work: Path,
        threads: int,
        report: Report,
    ) -> None:
        times = [np.array([photo.time or 0.0 for photo in clip]) for clip in clips]
        count = int(np.clip(MOST_FRAMES // len(clips), *MOMENTS))
        shared = np.linspace(max(own[0] for own in times), min(own[-1] for own in times), count)
        moments = times[0][np.unique(_nearest(times[0], shared))]
        self._frames = [
            [clip[index] for index in _nearest(own, moments)]
            for clip, own in zip(clips, times, strict=True)
        ]
        # For each camera and moment: the descriptors, and each one's row among the camera's.
        self._moments: list[list[tuple[NDArray[np.uint8], NDArray[np.intp]]]] = []
        super().__init__(project, [clip[0] for clip in clips], SEARCH, work, threads, report)

    def _found(self, project: Path, search: Search) -> list[Features]:
        frames = [photo for own in self._frames for photo in own]
        found = find_features(project, frames, search.detail, self._threads)
        counted, pooled = self._counted("Finding features", found, len(frames)), []
        for own in self._frames:
            parts = [next(counted) for _ in own]
            every = Features(*map(np.concatenate, zip(*parts, strict=True)))
            cells = np.rint(every.positions / SAME_PLACE)
            _, firsts, rows = np.unique(cells, axis=0, return_index=True, return_inverse=True)
            ends = np.cumsum([len(part.positions) for part in parts])
            descriptors = (part.descriptors for part in parts)
            self._moments.append(
                [*zip(descriptors, np.split(rows.ravel(), ends[:-1]), strict=True)]
            )
            pooled.append(Features._make(array[firsts] for array in every))
        return pooled

    def _matched_rows(self, pair: Pair) -> NDArray[np.uint32]:
        """Each feature keeps the partner that it had most often."""
        found = []
        for (ours, here), (theirs, there) in zip(*(self._moments[i] for i in pair), strict=True):
            rows = match(ours, theirs, self._axes)
            found.append(np.column_stack([here[rows[:, 0]], there[rows[:, 1]]]))
        rows, counts = np.unique(np.vstack(found), axis=0, return_counts=True)
        rows = rows[np.argsort(-counts, kind="stable")]
        for side in range(2):
            rows = rows[np.sort(np.unique(rows[:, side], return_index=True)[1])]
        return rows.astype(np.uint32)


def pose_fixed_cameras(
    project: Path,
    clips: Sequence[Sequence[RawPhoto]],
    work: Path,
    threads: int,
    report: Report,
    on_model: Callable[[Model], None],
) -> Posing:
    found = PooledCorrespondences(project, clips, work / "pooled", threads, report)
    firsts = [clip[0] for clip in clips]
    model, failures = Attempt(project, firsts, found, threads, report, on_model).run()
    number = len(clips)
    for index, clip in enumerate(clips):
        if clip[0].name in failures:
            failures |= {photo.name: failures[clip[0].name] for photo in clip}
        elif model is not None:
            first = model.image(index + 1)
            camera_id, pose = first.camera_id, first.cam_from_world()
            for photo in clip[1:]:
                image = pycolmap.Image(
                    name=photo.name, camera_id=camera_id, image_id=(number := number + 1)
                )
                model.add_image_with_trivial_frame(image, pose)
    return Posing(model, failures)


def _nearest(times: NDArray[np.float64], moments: NDArray[np.float64]) -> NDArray[np.intp]:
    nearest: NDArray[np.intp] = np.abs(times - moments[:, None]).argmin(axis=1)
    return nearest
