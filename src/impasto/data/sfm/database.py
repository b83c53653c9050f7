"""COLMAP's database, filled from our features and matches. Photo i is its image i + 1."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from impasto.data.poses.colmap_library import pycolmap
from impasto.data.sfm.features import Features
from impasto.data.sfm.job import RawPhoto
from impasto.data.sfm.pairs import Pair

USUAL_FOCAL = 0.85  # of the longer side: a phone's main camera
FEWEST_MATCHES = 15
_RANSAC = {"random_seed": 0, "min_num_trials": 30, "max_num_trials": 500}


def write_photos(path: Path, photos: Sequence[RawPhoto], features: Sequence[Features]) -> None:
    lenses: dict[tuple[object, ...], tuple[int, int]] = {}
    with pycolmap.Database.open(path) as database, pycolmap.DatabaseTransaction(database):
        for photo, found in zip(photos, features, strict=True):
            kind = photo.device, photo.width, photo.height, photo.focal
            if kind not in lenses:
                lenses[kind] = _write_lens(database, photo)
            camera_id, rig_id = lenses[kind]
            image = pycolmap.Image(name=photo.name, camera_id=camera_id)
            image.image_id = database.write_image(image)
            frame = pycolmap.Frame(rig_id=rig_id)
            frame.add_data_id(image.data_id)
            database.write_frame(frame)
            database.write_keypoints(image.image_id, found.positions)


def _write_lens(database: pycolmap.Database, photo: RawPhoto) -> tuple[int, int]:
    focal = photo.focal or USUAL_FOCAL * max(photo.width, photo.height)
    camera = pycolmap.Camera(
        model="SIMPLE_RADIAL",
        width=photo.width,
        height=photo.height,
        params=[focal, photo.width / 2, photo.height / 2, 0],
        has_prior_focal_length=photo.focal is not None,
    )
    camera.camera_id = database.write_camera(camera)
    rig = pycolmap.Rig()
    rig.add_ref_sensor(camera.sensor_id)
    return camera.camera_id, database.write_rig(rig)


def add_matches(
    path: Path, matches: Iterable[tuple[Pair, NDArray[np.uint32]]], threads: int
) -> None:
    """Store them, and let COLMAP keep those that some two-view geometry explains."""
    with pycolmap.Database.open(path) as database, pycolmap.DatabaseTransaction(database):
        for (first, second), rows in matches:
            if len(rows) >= FEWEST_MATCHES:
                database.write_matches(first + 1, second + 1, rows)
    pycolmap.geometric_verification(
        path,
        pycolmap.GeometricVerifierOptions(num_threads=threads),
        two_view_geometry_options=pycolmap.TwoViewGeometryOptions(ransac=_RANSAC),
    )
