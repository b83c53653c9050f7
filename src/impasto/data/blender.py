"""transforms.json, as Blender, D-NeRF, instant-ngp and nerfstudio write it.

Its matrices are world-from-camera, for a camera with x right, y up and z back.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np

from impasto.core.camera import Array, Camera
from impasto.core.errors import ImpastoError
from impasto.data.blender_fields import REMEDY, Fields, read_intrinsics
from impasto.data.files import find_file, is_file, read_text
from impasto.data.listing import Entry, Listing, posix_name

TRAIN_FILE = "transforms_train.json"
LONE_FILE = "transforms.json"
TEST_FILE = "transforms_test.json"

_IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".PNG", ".JPG", ".JPEG")
_ROTATION_TOLERANCE = 0.01  # lets through matrices rounded to three decimals


def read_transforms(path: Path) -> Listing:
    """Read a file of training frames, and the test frames beside it, in file order."""
    test_path = path.with_name(TEST_FILE)
    return Listing(path, _entries(path), _entries(test_path) if is_file(test_path) else ())


def _entries(path: Path) -> tuple[Entry, ...]:
    try:
        document = json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise ImpastoError(f"{path} is not valid JSON: {error}. {REMEDY}") from error
    frames = document.get("frames") if isinstance(document, dict) else None
    if not isinstance(frames, list) or not all(isinstance(frame, dict) for frame in frames):
        raise ImpastoError(f'{path} has no list of "frames". {REMEDY}')
    return tuple(
        _entry(path.parent, Fields(f"{path}, frame {number}", frame, document))
        for number, frame in enumerate(frames, start=1)
    )


def _entry(folder: Path, fields: Fields) -> Entry:
    file_path = fields.frame.get("file_path")
    if not isinstance(file_path, str) or not file_path.strip():
        raise fields.error('"file_path" is missing or is not text')
    name = posix_name(file_path.strip())
    path = find_file(folder, name, _IMAGE_SUFFIXES) or folder / name

    intrinsics = read_intrinsics(fields)
    time = fields.number("time") or 0.0
    pose = _camera_from_world(fields)
    if pose is None:
        return Entry(name, path, None)

    def camera_for(width: int, height: int) -> Camera:
        return intrinsics.camera(pose, width, height, time)

    return Entry(name, path, camera_for)


def _camera_from_world(fields: Fields) -> Array | None:
    """None for a pose that is not finite, which is how trackers mark a lost frame."""
    matrix = _matrix_of(fields.frame.get("transform_matrix"))
    if matrix is None:
        raise fields.error('"transform_matrix" is not three or four rows of four numbers')
    if not np.isfinite(matrix).all():
        return None
    if len(matrix) == 4 and np.abs(matrix[3, :3]).max() > 1e-6:
        raise fields.error('"transform_matrix" seems transposed: its last row is not 0 0 0 1')
    axes, eye = matrix[:3, :3] * [1, -1, -1], matrix[:3, 3]
    left, stretches, right = np.linalg.svd(axes)
    rotation = (left @ right).T  # the nearest rotation, free of scale and rounding
    uniform = stretches[2] > (1 - _ROTATION_TOLERANCE) * stretches[0]
    if not uniform or np.linalg.det(rotation) < 0:
        raise fields.error('"transform_matrix" is not a rotation: it stretches, shears or mirrors')
    return np.column_stack([rotation, -rotation @ eye])


def _matrix_of(rows: Any) -> Array | None:
    try:
        matrix = np.array(rows, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        return None
    return matrix if matrix.shape in ((3, 4), (4, 4)) else None
