"""COLMAP's incremental mapper, and the last touches to its model."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from impasto.data.poses.colmap_library import pycolmap
from impasto.data.sfm.features import Features
from impasto.data.sfm.job import FEWEST_PHOTOS

Model: TypeAlias = pycolmap.Reconstruction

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


def models_of(
    database: Path,
    start: Model | None,
    threads: int,
    on_posed: Callable[[Model], None],
    *,
    lenient: bool,
    fixed: bool = False,
) -> list[Model]:
    """The largest first. From a `start` there is only one, whose poses stay if they are `fixed`."""
    options = _options(threads)
    if lenient:
        options.mapper.mergedict(_LENIENT)
    if fixed and start is not None:
        options.fix_existing_frames, options.constant_cameras = True, set(start.cameras)
    manager = pycolmap.ReconstructionManager()
    if start is not None:
        with tempfile.TemporaryDirectory(dir=database.parent) as folder:
            start.write(folder)
            manager.read(folder)
    with pycolmap.Database.open(database) as opened:
        pipeline = pycolmap.IncrementalPipeline(options, opened, manager)
    pipeline.add_callback(
        pycolmap.IncrementalPipelineCallback.NEXT_IMAGE_REG_CALLBACK,
        lambda: on_posed(manager.get(manager.size() - 1)),
    )
    pipeline.run()
    models = map(manager.get, range(manager.size()))
    usable = (model for model in models if model.num_reg_images() >= FEWEST_PHOTOS)
    return sorted(usable, key=lambda model: -model.num_reg_images())


def triangulated(
    database: Path,
    poses: Mapping[int, pycolmap.Rigid3d],
    cameras: Mapping[int, pycolmap.Camera],
    threads: int,
    tolerance: float = 4.0,
) -> Model:
    """The model of these images' poses, by their ids. `cameras` overrule the database's.

    A point may miss a feature by `tolerance` pixels.
    """
    model, options = Model(), _options(threads)
    options.mapper.filter_max_reproj_error = tolerance
    options.triangulation.merge_max_reproj_error = tolerance
    options.triangulation.complete_max_reproj_error = tolerance
    with pycolmap.Database.open(database) as opened:
        for image_id, pose in poses.items():
            stored = opened.read_image(image_id)
            if not model.exists_camera(camera_id := stored.camera_id):
                model.add_camera_with_trivial_rig(
                    cameras.get(camera_id) or opened.read_camera(camera_id)
                )
            image = pycolmap.Image(name=stored.name, camera_id=camera_id, image_id=image_id)
            model.add_image_with_trivial_frame(image, pose)
    with tempfile.TemporaryDirectory(dir=database.parent) as folder:
        return pycolmap.triangulate_points(model, database, folder, folder, options=options)


def _options(threads: int) -> pycolmap.IncrementalPipelineOptions:
    return pycolmap.IncrementalPipelineOptions(
        num_threads=threads,
        random_seed=0,
        extract_colors=False,
        min_model_size=FEWEST_PHOTOS,
        **_QUICK,
    )


def adjust(model: Model, threads: int, *, lenses: bool = True) -> None:
    solver = {"num_threads": threads, "function_tolerance": 1e-5, "max_num_iterations": 30}
    # False matches between repeated windows or tiles miss by only a pixel or two.
    ceres = {"loss_function_type": "CAUCHY", "loss_function_scale": 0.5, "solver_options": solver}
    options = pycolmap.BundleAdjustmentOptions(
        ceres=ceres, refine_focal_length=lenses, refine_extra_params=lenses
    )
    pycolmap.bundle_adjustment(model, options)


def colour_points(model: Model, features: Sequence[Features]) -> None:
    for point in model.points3D.values():
        seen = [features[e.image_id - 1].colours[e.point2D_idx] for e in point.track.elements]
        point.color = np.rint(np.mean(seen, axis=0)).astype(np.uint8)
