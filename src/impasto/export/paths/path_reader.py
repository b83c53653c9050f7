"""Reads a camera_path.json, of ours or of nerfstudio's, into a scene's coordinates.

A matrix may be flat or in rows, and a msgspec union cannot hold two kinds of list.
"""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from impasto.core.camera import OPENGL_SIGNS, Array, Camera
from impasto.core.errors import ImpastoError, cause_of
from impasto.core.trim import Box
from impasto.core.view import Colour
from impasto.data.files import is_file, read_json
from impasto.data.poses.listing import pose_from_axes
from impasto.export.paths.camera_path import (
    LONGEST_SIDE,
    MOST_FRAMES,
    OUR_KEY,
    CameraPath,
    camera_at,
    rigid_transform,
)
from impasto.run.viewing.opened import OpenedScene

NORMALISATION_FILE = "dataparser_transforms.json"
_IF_OURS = f'If it is in the capture\'s own coordinates, add "{OUR_KEY}": 1 to it.'
_FAULTS = ValueError, KeyError, TypeError, AttributeError, ArithmeticError


def read_path(file: Path, opened: OpenedScene) -> CameraPath:
    """Its cameras' times are fractions of a scene's range, as nerfstudio's are."""
    fields = read_json(file)
    try:
        if not isinstance(fields, dict):
            raise ValueError("it is not a JSON object")
        if (kind := str(fields.get("camera_type", "perspective")).strip()).lower() != "perspective":
            raise ValueError(
                f"its camera_type is {kind!r:.40}, and impasto renders only 'perspective'"
            )
        entries = fields["camera_path"]
        size = round(_number(fields, "render_width")), round(_number(fields, "render_height"))
        timed = fields.get("seconds")
        fps = len(entries) / _number(fields, "seconds") if timed else _number(fields, "fps")
        if not (0 < len(entries) <= MOST_FRAMES and 0 < min(size) <= max(size) <= LONGEST_SIDE):
            raise ValueError(f"it has {len(entries):,} frames of {size[0]}×{size[1]}")
        if not 0.01 <= fps <= 1000:
            raise ValueError(f"it has {fps:g} frames a second")
        to_scene = _scene_from_path(file, opened, ours=bool(fields.get(OUR_KEY)))
        cameras = [_camera(entry, to_scene, size) for entry in entries]
        crop = _crop(fields["crop"], to_scene) if fields.get("crop") else (None, None)
    except _FAULTS as error:
        raise ImpastoError(
            f"Cannot follow {file}: {cause_of(error)}. Give a path saved by impasto's viewer or "
            "nerfstudio's."
        ) from error
    return CameraPath(cameras, fps, *crop)


def _numbers(fields: dict[str, Any], key: str, *counts: int) -> Array:
    """Flat, and as many as one of `counts`."""
    try:
        found = np.array(fields[key], float).ravel()
    except (ValueError, TypeError):
        found = np.empty(0)
    if len(found) not in counts or not np.isfinite(found).all():
        wanted = "a number" if counts == (1,) else " or ".join(map(str, counts)) + " numbers"
        raise ValueError(f"{key!r} is {json.dumps(fields[key]):.40}, and must be {wanted}")
    return found


def _number(fields: dict[str, Any], key: str) -> float:
    return float(_numbers(fields, key, 1)[0])


def _matrix(fields: dict[str, Any], key: str) -> Array:
    """[4, 4], from its rows, of which the last may be left out."""
    matrix = np.eye(4)
    rows = _numbers(fields, key, 12, 16).reshape(-1, 4)
    if not np.allclose(rows[3:], matrix[3], atol=1e-4):
        raise ValueError(f"the last row of {key!r} is not 0 0 0 1, so it may be given by columns")
    matrix[:3] = rows[:3]
    return matrix


def _camera(entry: dict[str, Any], to_scene: Array, size: tuple[int, int]) -> Camera:
    angle = _number(entry, "fov")
    if not 0 < angle < 180:
        raise ValueError(f"a frame's field of view is {angle:g} degrees, which is impossible")
    time = _number(entry, "render_time") if entry.get("render_time") else 0.0
    matrix = (to_scene @ _matrix(entry, "camera_to_world"))[:3]
    pose = pose_from_axes(matrix[:, :3] * OPENGL_SIGNS, matrix[:, 3])
    if pose is None:
        raise ValueError("a frame's camera_to_world is not a rotation")
    return replace(camera_at(pose[:, :3], matrix[:, 3], np.radians(angle), *size), time=time)


def _crop(fields: dict[str, Any], to_scene: Array) -> tuple[Box, Colour | None]:
    """nerfstudio's box has whole side lengths, and turns about x, then y, then z, in radians."""
    angles = _numbers(fields, "crop_rot", 3) if "crop_rot" in fields else np.zeros(3)
    turn = scipy.spatial.transform.Rotation.from_euler("xyz", angles).as_matrix()
    axes = (to_scene[:3, :3] @ turn).T
    lengths = np.linalg.norm(axes, axis=1)
    centre = to_scene[:3] @ [*_numbers(fields, "crop_center", 3), 1]
    box = Box(centre, axes / lengths[:, None], lengths * _numbers(fields, "crop_scale", 3))
    if not (colour := fields.get("crop_bg_color")):
        return box, None
    red, green, blue = (min(1.0, max(0.0, _number(colour, name) / 255)) for name in "rgb")
    return box, (red, green, blue)


def _scene_from_path(file: Path, opened: OpenedScene, *, ours: bool) -> Array:
    """nerfstudio's poses are scale · transform · x, where x is from before `applied_transform`."""
    from_capture = np.linalg.inv(rigid_transform(opened.rotation, opened.origin)).astype(float)
    beside = file.with_name(NORMALISATION_FILE)
    if ours or opened.from_nerfstudio:
        return from_capture
    if opened.run is None:
        raise ImpastoError(
            f"Cannot tell where {file} lies in {opened.name}: a path that nerfstudio saved fits "
            f"only a run, or a PLY that nerfstudio exported. Render one of those. {_IF_OURS}"
        )
    if not is_file(beside):
        raise ImpastoError(
            f"Cannot tell where {file} lies in {opened.name}: nerfstudio moves and scales a "
            f"scene, and records how in its run's {NORMALISATION_FILE}. Copy that file beside "
            f"the path. {_IF_OURS}"
        )
    fields, applied = read_json(beside), np.eye(4)
    if opened.run.manifest.applied_transform is not None:
        applied[:3] = opened.run.manifest.applied_transform
    try:
        if not isinstance(fields, dict):
            raise ValueError("it is not a JSON object")
        normalising = _matrix(fields, "transform")
        normalising[:3] *= _number(fields, "scale")
        if pose_from_axes(normalising[:3, :3], np.zeros(3)) is None:
            raise ValueError("its transform and scale are not a rotation and a positive number")
    except _FAULTS as error:
        raise ImpastoError(
            f"Cannot use {beside}: {cause_of(error)}. Copy it again from nerfstudio's run."
        ) from error
    matrix: Array = from_capture @ applied @ np.linalg.inv(normalising)
    return matrix
