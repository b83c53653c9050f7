"""Triangulation and bundle adjustment of photos that all have poses already."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from impasto.core.callbacks import Report
from impasto.data.sfm import coordinates, mapping
from impasto.data.sfm.correspondences import Correspondences, Search
from impasto.data.sfm.features import Detail
from impasto.data.sfm.job import FEWEST_PHOTOS, RawPhoto, Task
from impasto.data.sfm.mapping import Model

SEARCH = Search(Detail(side=1600, enlargement=1.5, count=2500), in_time=3, on_the_map=0, alike=6)
TOLERANCES = 0.015, 0.003  # of a photo's longer side, by which a point may miss in each round
FEWEST_POINTS = 40  # that a photo must see, or it could swing freely
SHARING_A_LENS = 5  # photos, on average; a phone that refocuses gives each frame its own
CLEARLY_BETTER = 0.75  # times the reprojection error that the given poses leave


def from_given_poses(
    project: Path, photos: Sequence[RawPhoto], work: Path, threads: int, report: Report, task: Task
) -> Model | None:
    """In the coordinates of the given poses, which it has exactly unless it found better ones."""
    found = Correspondences(project, photos, SEARCH, work / "0", threads, report)
    given, side = coordinates.given_poses(photos), max(max(p.width, p.height) for p in photos)
    poses, (loose, tight) = coordinates.centred(given), np.multiply(TOLERANCES, side)
    report("Triangulating", 0)
    model = mapping.triangulated(found.database, poses, {}, threads, loose)
    if model.num_points3D() < FEWEST_POINTS:
        return None
    better = None if task != "adjust" else _adjusted(model, found.database, threads, tight)
    report("Triangulating", 1)
    if better is not None and _typical_error(better) < CLEARLY_BETTER * _typical_error(model):
        coordinates.align(model := better, given)
    else:
        coordinates.restore(model, given)
    mapping.colour_points(model, found.features)
    return model


def _adjusted(rough: Model, database: Path, threads: int, tolerance: float) -> Model | None:
    """Twice, since better poses tell more true matches from false ones."""
    count = rough.num_reg_images()

    def adjust(model: Model) -> bool:
        for image_id in model.reg_image_ids():
            if model.image(image_id).num_points3D < FEWEST_POINTS:
                model.deregister_frame(image_id)
        if enough := model.num_reg_images() >= max(FEWEST_PHOTOS, count / 2):
            mapping.adjust(model, threads, lenses=count >= SHARING_A_LENS * model.num_cameras())
        return bool(enough)

    if not adjust(first := Model(rough)):
        return None
    poses = {i: first.image(i).cam_from_world() for i in first.reg_image_ids()}
    second = mapping.triangulated(database, poses, dict(first.cameras), threads, tolerance)
    return second if adjust(second) else None


def _typical_error(model: Model) -> float:
    model.update_point_3d_errors()
    return float(np.median([point.error for point in model.points3D.values()]))
