"""A camera for each frame of a video, and nerfstudio's camera_path.json, which stores them."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy

from impasto.core.camera import Array, Camera
from impasto.core.errors import ImpastoError
from impasto.core.frame import Vector
from impasto.core.framing import field_of_view, focal_for
from impasto.core.timing import TimeRange, fraction_of, moves, range_of
from impasto.data.blender import transform_matrix
from impasto.data.files import is_file, read_text
from impasto.data.listing import pose_from_axes

SECONDS, FPS, SIZE = 8.0, 30.0, (1280, 720)  # of a flight, unless something says otherwise
MOST_FRAMES = 100_000
LONGEST_SIDE = 8192
NORMALISATION_FILE = "dataparser_transforms.json"
_OURS = "impasto"  # a key that says that poses are in the capture's own coordinates
_FLIP = np.array([1, -1, -1])  # between our camera axes and right, up, back


@dataclass(frozen=True)
class CameraPath:
    cameras: Sequence[Camera]  # all of one size
    fps: float


def camera_at(rotation: Array, eye: Array, angle: float, width: int, height: int) -> Camera:
    focal, pose = focal_for(angle, height), np.column_stack([rotation, -rotation @ eye])
    return Camera(pose, focal, focal, width / 2, height / 2, width, height)


def glide(keyframes: Sequence[Camera], loop: bool) -> Callable[[float, int, int], Camera]:
    """A smooth flight through two or more cameras, from a fraction of the way and a size."""
    # A loop is the middle of three turns, which leaves no kink where it closes.
    keys = [*keyframes] * 3 + [keyframes[0]] if loop else keyframes
    first, span = (len(keyframes), len(keyframes)) if loop else (0, len(keyframes) - 1)
    times = np.arange(len(keys))
    eyes = scipy.interpolate.CubicSpline(times, [key.eye for key in keys], bc_type="clamped")
    turns = scipy.spatial.transform.RotationSpline(
        times, scipy.spatial.transform.Rotation.from_matrix([key.rotation.T for key in keys])
    )
    angles = scipy.interpolate.PchipInterpolator(times, [field_of_view(key) for key in keys])
    moments = [key.time for key in keys]

    def camera(fraction: float, width: int, height: int) -> Camera:
        time = first + span * fraction
        placed = camera_at(turns(time).as_matrix().T, eyes(time), angles(time), width, height)
        return replace(placed, time=float(np.interp(time, times, moments)))

    return camera


def path_through(
    keyframes: Sequence[Camera], frames: int, fps: float, size: tuple[int, int], *, loop: bool
) -> CameraPath:
    flight = glide(keyframes, loop)
    return CameraPath([flight(t, *size) for t in np.linspace(0, 1, frames, endpoint=not loop)], fps)


def path_to_json(path: CameraPath, origin: Vector, time_range: TimeRange = (0.0, 0.0)) -> bytes:
    timed = moves(range_of(path.cameras))

    def entry(camera: Camera) -> dict[str, Any]:
        pose = transform_matrix(camera)
        pose[:3, 3] += origin
        angle, aspect = np.degrees(field_of_view(camera)), camera.width / camera.height
        timing = {"render_time": fraction_of(time_range, camera.time)} if timed else {}
        return {"camera_to_world": pose.ravel().tolist(), "fov": angle, "aspect": aspect, **timing}

    fields = {
        _OURS: 1,
        "camera_type": "perspective",
        "render_width": path.cameras[0].width,
        "render_height": path.cameras[0].height,
        "fps": path.fps,
        "seconds": len(path.cameras) / path.fps,
        "camera_path": [entry(camera) for camera in path.cameras],
    }
    return json.dumps(fields).encode()


def read_path(
    file: Path, origin: Vector, applied: Array | None, notify: Callable[[str], None]
) -> CameraPath:
    """In the scene's coordinates. `applied` is the "applied_transform" of the capture's poses.

    Its cameras' times are fractions of a scene's range, as nerfstudio's are.
    """
    try:
        fields = json.loads(read_text(file))
        if (kind := str(fields.get("camera_type", "perspective"))).lower() != "perspective":
            raise ValueError(f"its cameras are {kind:.40}, and impasto renders perspective ones")
        entries = fields["camera_path"]
        size = round(float(fields["render_width"])), round(float(fields["render_height"]))
        seconds = fields.get("seconds")
        fps = len(entries) / float(seconds) if seconds else float(fields["fps"])
        if not (0 < len(entries) <= MOST_FRAMES and 0 < min(size) <= max(size) <= LONGEST_SIDE):
            raise ValueError(f"it has {len(entries):,} frames of {size[0]}×{size[1]}")
        if not 0.01 <= fps <= 1000:
            raise ValueError(f"it has {fps:g} frames a second")
        to_capture = np.eye(4) if _OURS in fields else _denormalising(file, applied, notify)
        to_capture[:3, 3] -= origin
        cameras = [_camera(entry, to_capture, size) for entry in entries]
    except (
        ValueError,
        KeyError,
        TypeError,
        AttributeError,
        ArithmeticError,
        RecursionError,
    ) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ImpastoError(
            f"Cannot follow {file}: {cause}. Give a path saved by impasto's viewer or nerfstudio's."
        ) from error
    if fields.get("crop"):
        notify(f"The crop in {file} is not used. Set one in the viewer.")
    return CameraPath(cameras, fps)


def _camera(entry: dict[str, Any], to_scene: Array, size: tuple[int, int]) -> Camera:
    matrix = np.array(entry["camera_to_world"], float).reshape(-1, 4)[:3]
    angle, time = np.radians(float(entry["fov"])), float(entry.get("render_time") or 0)
    if not (np.isfinite(matrix).all() and 0 < angle < np.pi and np.isfinite(time)):
        raise ValueError("a frame's time, pose or field of view is impossible")
    matrix = to_scene[:3] @ np.vstack([matrix, [0, 0, 0, 1]])
    pose = pose_from_axes(matrix[:, :3] * _FLIP, matrix[:, 3])
    if pose is None:
        raise ValueError("a frame's camera_to_world is not a rotation")
    return replace(camera_at(pose[:, :3], matrix[:, 3], angle, *size), time=time)


def _denormalising(file: Path, applied: Array | None, notify: Callable[[str], None]) -> Array:
    """nerfstudio's poses are scale · transform · x, where x is from before `applied`."""
    beside = file.with_name(NORMALISATION_FILE)
    if not is_file(beside):
        notify(
            f"Taking {file} to be in the capture's own coordinates. If nerfstudio saved it, put "
            f"that run's {NORMALISATION_FILE} beside it."
        )
        return np.eye(4)
    try:
        fields, normalising, onward = json.loads(read_text(beside)), np.eye(4), np.eye(4)
        normalising[:3] = (
            float(fields["scale"]) * np.array(fields["transform"], float).reshape(-1, 4)[:3]
        )
        onward[:3] = np.eye(3, 4) if applied is None else applied
        return onward @ np.linalg.inv(normalising)
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{beside} has no usable transform and scale") from error
