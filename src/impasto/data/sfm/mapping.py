"""COLMAP's incremental mapper, and the last touches to its model."""

import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from impasto.core.camera import up_of
from impasto.data.poses.colmap_library import pycolmap
from impasto.data.sfm.features import Features
from impasto.data.sfm.job import FEWEST_PHOTOS

# COLMAP adjusts each bundle to convergence as the model grows. One thorough pass at the end gives
# the same poses.
_QUICK: dict[str, Any] = {
    "ba_global_frames_ratio": 1.6,
    "ba_global_points_ratio": 1.6,
    "ba_global_max_refinements": 2,
    "ba_global_max_num_iterations": 15,
    "ba_global_function_tolerance": 1e-4,
    "ba_local_max_refinements": 1,
    "ba_local_max_num_iterations": 6,
    "ba_local_function_tolerance": 1e-3,
}
_LENIENT = {"abs_pose_min_num_inliers": 15, "init_min_num_inliers": 50, "init_min_tri_angle": 4}


def largest_model(
    database: Path,
    start: pycolmap.Reconstruction | None,
    threads: int,
    on_posed: Callable[[], None],
    *,
    lenient: bool,
) -> pycolmap.Reconstruction | None:
    options = pycolmap.IncrementalPipelineOptions(
        num_threads=threads,
        random_seed=0,
        extract_colors=False,
        min_model_size=FEWEST_PHOTOS,
        mapper=_LENIENT if lenient else {},
        **_QUICK,
    )
    with tempfile.TemporaryDirectory(dir=database.parent) as folder:
        if start is not None:
            start.write(folder)
        models = pycolmap.incremental_mapping(
            database,
            folder,
            folder,
            options,
            input_path="" if start is None else folder,
            next_image_callback=on_posed,
        )
    usable = (model for model in models.values() if model.num_reg_images() >= FEWEST_PHOTOS)
    return max(usable, key=lambda model: model.num_reg_images(), default=None)


def finish(model: pycolmap.Reconstruction, features: Sequence[Features], threads: int) -> None:
    solver = {"num_threads": threads, "function_tolerance": 1e-5, "max_num_iterations": 30}
    # False matches between repeated windows or tiles miss by only a pixel or two.
    ceres = {"loss_function_type": "CAUCHY", "loss_function_scale": 0.5, "solver_options": solver}
    pycolmap.bundle_adjustment(model, pycolmap.BundleAdjustmentOptions(ceres=ceres))
    for point in model.points3D.values():
        seen = [features[e.image_id - 1].colours[e.point2D_idx] for e in point.track.elements]
        point.color = np.rint(np.mean(seen, axis=0)).astype(np.uint8)
    stand_upright(model)


def stand_upright(model: pycolmap.Reconstruction) -> None:
    """With −y up and the points around the origin. The first photo's right becomes +x."""
    images = (model.image(image_id) for image_id in sorted(model.reg_image_ids()))
    rotations = np.array([image.cam_from_world().rotation.matrix() for image in images])
    down = -up_of(rotations)
    level = (np.cross(axis, down) for axis in rotations[0, :2])
    forward = next(across for across in level if np.linalg.norm(across) > 0.5)
    forward /= np.linalg.norm(forward)
    turn = np.array([np.cross(down, forward), down, forward])
    centre = np.median([turn @ point.xyz for point in model.points3D.values()], axis=0)
    model.transform(pycolmap.Sim3d(1.0, pycolmap.Rotation3d(turn), -centre))
