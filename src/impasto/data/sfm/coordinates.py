"""Puts a finished model in its coordinates: upright and to scale, or those of the poses given."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from impasto.core.camera import Array, eyes_of, up_of
from impasto.data.gps import Place, fit_to_gps
from impasto.data.poses.colmap_library import pycolmap
from impasto.data.sfm.job import RawPhoto
from impasto.data.sfm.mapping import Model


def stand_upright(model: Model, offsets: Sequence[Place | None]) -> None:
    """With −y up, the points around the origin, and in metres if GPS can tell.

    The first photo's right becomes +x. `offsets` has one for every photo, posed or not.
    """
    ids = sorted(model.reg_image_ids())
    poses = np.array([model.image(image_id).cam_from_world().matrix() for image_id in ids])
    fit = fit_to_gps(poses, [offsets[image_id - 1] for image_id in ids])
    down = -up_of(poses[:, :, :3]) if fit is None or fit.up is None else -fit.up
    level = (np.cross(axis, down) for axis in poses[0, :2, :3])
    forward = next(across for across in level if np.linalg.norm(across) > 0.5)
    forward /= np.linalg.norm(forward)
    turn, scale = np.array([np.cross(down, forward), down, forward]), fit.metres if fit else 1.0
    centre = np.median([turn @ point.xyz for point in model.points3D.values()], axis=0)
    model.transform(pycolmap.Sim3d(scale, pycolmap.Rotation3d(turn), -scale * centre))


def given_poses(photos: Sequence[RawPhoto]) -> dict[int, Array]:
    """By image id."""
    return {index + 1: np.array(photo.pose) for index, photo in enumerate(photos) if photo.pose}


def centred(poses: Mapping[int, Array]) -> dict[int, pycolmap.Rigid3d]:
    """Near the origin, where a geo-referenced model's least squares are well conditioned."""
    centre = eyes_of([*poses.values()]).mean(axis=0)
    shift = pycolmap.Rigid3d(pycolmap.Rotation3d(), centre)
    return {image_id: pycolmap.Rigid3d(pose) * shift for image_id, pose in poses.items()}


def align(model: Model, poses: Mapping[int, Array]) -> None:
    """By the similarity that brings its images nearest to these poses.

    The turn comes from their rotations, which leave none open when they stand in a line.
    """
    ids = [image_id for image_id in model.reg_image_ids() if image_id in poses]
    now = [model.image(image_id).cam_from_world().matrix() for image_id in ids]
    ours, theirs = eyes_of(now), eyes_of([poses[i] for i in ids])
    turns = [poses[i][:, :3].T @ pose[:, :3] for i, pose in zip(ids, now, strict=True)]
    turn = Rotation.from_matrix(turns).mean().as_matrix()
    scale = float(np.linalg.norm(theirs.std(axis=0)) / np.linalg.norm(ours.std(axis=0)))
    shift = theirs.mean(axis=0) - scale * turn @ ours.mean(axis=0)
    model.transform(pycolmap.Sim3d(scale, pycolmap.Rotation3d(turn), shift))


def restore(model: Model, poses: Mapping[int, Array]) -> None:
    """Back to where those images had these poses. The mapper may have moved and scaled them all."""
    align(model, poses)
    for image_id in poses.keys() & set(model.reg_image_ids()):
        model.frame(image_id).rig_from_world = pycolmap.Rigid3d(poses[image_id])
