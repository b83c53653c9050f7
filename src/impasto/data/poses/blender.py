"""transforms.json, as Blender, D-NeRF, instant-ngp and nerfstudio write it.

Its matrices are world-from-camera, for a camera with x right, y up and z back.
"""

import posixpath
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from impasto.core.camera import OPENGL_SIGNS, Array, Camera
from impasto.core.errors import ImpastoError
from impasto.core.files.naming import some_of
from impasto.data.capture import DepthMap, Mask
from impasto.data.files import (
    PHOTO_SUFFIXES,
    SHRUNK_FOLDERS,
    find_file,
    is_file,
    normal_name,
    read_json,
)
from impasto.data.images.masks import find_mask
from impasto.data.lenses import Lens
from impasto.data.limits import MAX_PHOTOS, require_at_most
from impasto.data.poses.blender_fields import (
    COMMA_REMEDY,
    REMEDY,
    Fields,
    has_comma_in_number,
    read_intrinsics,
)
from impasto.data.poses.listing import Entry, Listing, is_foreign, pose_from_axes, posix_name
from impasto.data.poses.point_cloud import read_point_cloud

TRAIN_FILE = "transforms_train.json"
LONE_FILE = "transforms.json"
TEST_FILE = "transforms_test.json"

_FAR_OFF_CENTRE = 0.9  # of the width; the image has then been shrunk


def read_transforms(path: Path) -> Listing:
    """Read a file of training frames, and the test frames in it or beside it, in file order."""
    document, test_path = _document(path), path.with_name(TEST_FILE)
    top = Fields(str(path), {}, document)
    listing = _split(Listing(path, _entries(path, document)), top)
    if not listing.test and path != test_path and is_file(test_path):
        listing = replace(listing, test=_entries(test_path, _document(test_path)))
    if top.get("applied_transform") is not None:
        applied = _matrix(top, "applied_transform", document["applied_transform"])
        if not np.isfinite(applied).all():
            raise top.error('"applied_transform" is not finite')
        listing = replace(listing, applied_transform=applied[:3].tolist())
    cloud = top.name("ply_file_path")
    if cloud is None:
        return listing
    if found := find_file(path.parent, cloud):
        return replace(listing, seeds=read_point_cloud(found))
    missing = f"{path} names {cloud} for seed points, which is missing."
    return replace(listing, warnings=(*listing.warnings, missing))


def transform_matrix(camera: Camera) -> Array:
    """World from camera [4, 4], for axes right, up and back."""
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([camera.rotation.T * OPENGL_SIGNS, camera.eye])
    return matrix


def frame_of(name: str, camera: Camera) -> dict[str, Any]:
    """The entry of "frames" that reads back as this photo."""
    matrix = transform_matrix(camera)
    lens = {"fl_x": camera.fx, "fl_y": camera.fy, "cx": camera.cx, "cy": camera.cy}
    fields = {"file_path": name, "time": camera.time, "transform_matrix": matrix.tolist()}
    return {**fields, **lens, "w": camera.width, "h": camera.height}


def _document(path: Path) -> dict[str, Any]:
    document: dict[str, Any] = read_json(path)
    frames = document.get("frames") if isinstance(document, dict) else None
    if not isinstance(frames, list) or not all(isinstance(frame, dict) for frame in frames):
        raise ImpastoError(f'{path} has no list of "frames". {REMEDY}')
    require_at_most(MAX_PHOTOS, len(frames), "frames", path)
    return document


def _split(listing: Listing, top: Fields) -> Listing:
    """nerfstudio's lists of names. A frame that is in none of them is left out, as it is there."""

    def listed(key: str) -> set[str] | None:
        names = top.get(f"{key}_filenames")
        if names is None:
            return None
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise top.error(f'"{key}_filenames" is not a list of names')
        return {normal_name(posix_name(name.strip())) for name in names}

    train, test = listed("train"), listed("test") or listed("val") or set()
    framed = {normal_name(entry.name) for entry in listing.train}
    if train is None:
        train = framed - test
    held_out = test - train
    if strays := sorted((train | test) - framed):
        warning = f"{top.where} has no frame for names in its split: {some_of(strays)}."
        listing = replace(listing, warnings=(warning,))
    return replace(
        listing,
        train=tuple(entry for entry in listing.train if normal_name(entry.name) in train),
        test=tuple(entry for entry in listing.train if normal_name(entry.name) in held_out),
    )


def _entries(path: Path, document: dict[str, Any]) -> tuple[Entry, ...]:
    return tuple(
        _entry(path.parent, Fields(f"{path}, frame {number}", frame, document))
        for number, frame in enumerate(document["frames"], start=1)
    )


def _entry(folder: Path, fields: Fields) -> Entry:
    name, mask_name = fields.name("file_path"), fields.name("mask_path")
    if name is None:
        raise fields.error('"file_path" is missing')
    intrinsics = read_intrinsics(fields)
    path = _locate(folder, name, "images", shrunk=intrinsics.suits_any_size)
    if mask_name is None:
        below = path.relative_to(folder).parts if path.is_relative_to(folder) else (path.name,)
        images = folder / below[0] if len(below) > 1 else path.parent
        mask = find_mask(folder, images, path.relative_to(images).as_posix())
    else:
        mask = Mask(_locate(folder, mask_name, "masks", shrunk=True))

    def lens_for(width: int, height: int) -> Lens:
        if not intrinsics.suits_any_size and (intrinsics.cx or 0) > _FAR_OFF_CENTRE * width:
            cause = f'"cx" is {intrinsics.cx:g}, in an image only {width} pixels wide'
            raise fields.error(cause, 'Add "w" and "h": the size that the intrinsics are for.')
        return intrinsics.lens(width, height)

    depth_name = fields.name("depth_file_path") or fields.name("depth_path")
    depth = DepthMap(_locate(folder, depth_name, "depths", shrunk=True)) if depth_name else None
    time = fields.number("time") or 0.0
    return Entry(name, path, _camera_from_world(fields), lens_for, mask, time, depth)


def _locate(folder: Path, name: str, usual_folder: str, *, shrunk: bool) -> Path:
    first, _, rest = name.partition("/")
    names = [name, *(f"{first}{end}/{rest}" for end in SHRUNK_FOLDERS if shrunk)]
    if is_foreign(name):
        names.append(f"{usual_folder}/{posixpath.basename(name)}")
    found = (find_file(folder, candidate, PHOTO_SUFFIXES) for candidate in names)
    return next(filter(None, found), folder / name)


def _camera_from_world(fields: Fields) -> Array | None:
    """None for a pose that is all zeros or not finite, which is how trackers mark a lost frame."""
    matrix = _matrix(fields, "transform_matrix", fields.frame.get("transform_matrix"))
    if not (np.isfinite(matrix).all() and matrix[:3].any()):
        return None
    if len(matrix) == 4 and np.abs(matrix[3, :3]).max() > 1e-6:
        raise fields.error('"transform_matrix" seems transposed: its last row is not 0 0 0 1')
    pose = pose_from_axes(matrix[:3, :3] * OPENGL_SIGNS, matrix[:3, 3])
    if pose is None:
        raise fields.error('"transform_matrix" is not a rotation: it stretches, shears or mirrors')
    return pose


def _matrix(fields: Fields, key: str, rows: Any) -> Array:
    with suppress(TypeError, ValueError, OverflowError):
        matrix = np.array(rows, dtype=np.float64)
        if matrix.shape in ((3, 4), (4, 4)):
            return matrix
    cause = f'"{key}" is not three or four rows of four numbers'
    # JSON reads [0,5] as two whole numbers.
    split = isinstance(rows, list) and any(isinstance(row, list) and len(row) > 4 for row in rows)
    raise fields.error(cause, COMMA_REMEDY if split or has_comma_in_number(rows) else REMEDY)
