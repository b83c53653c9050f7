"""A camera for each frame of a video, and smooth flights through keyframes."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy

from impasto.core.camera import Array, Camera
from impasto.core.framing import field_of_view, focal_for, heading_of, unit
from impasto.core.timing import TimeRange, fraction_of, moves, range_of
from impasto.core.trim import Box
from impasto.core.view import Colour
from impasto.core.world_frame import Vector
from impasto.data.poses.blender import transform_matrix

SECONDS, FPS, SIZE = 8.0, 30.0, (1280, 720)  # of a flight, unless something says otherwise
MOST_FRAMES = 100_000
LONGEST_SIDE = 8192
OUR_KEY = "impasto"  # in a path's file, it says that poses are in the capture's own coordinates


@dataclass(frozen=True)
class CameraPath:
    cameras: Sequence[Camera]  # all of one size
    fps: float
    crop: Box | None = None  # a path that nerfstudio saved may ask for these two
    background: Colour | None = None


def camera_at(rotation: Array, eye: Array, angle: float, width: int, height: int) -> Camera:
    focal, pose = focal_for(angle, height), np.column_stack([rotation, -rotation @ eye])
    return Camera(pose, focal, focal, width / 2, height / 2, width, height)


def glide(
    keyframes: Sequence[Camera], up: Array, loop: bool
) -> Callable[[float, int, int], Camera]:
    """A smooth flight through two or more cameras, from a fraction of the way and a size."""
    # A loop is the middle of three turns, which leaves no kink where it closes.
    keys = [*keyframes] * 3 + [keyframes[0]] if loop else keyframes
    first, span = (len(keyframes), len(keyframes)) if loop else (0, len(keyframes) - 1)
    times = np.arange(len(keys))
    eyes = scipy.interpolate.CubicSpline(times, [key.eye for key in keys], bc_type="clamped")
    turns = _turning(keys, up)
    angles = scipy.interpolate.PchipInterpolator(times, [field_of_view(key) for key in keys])
    moments = [key.time for key in keys]

    def camera(fraction: float, width: int, height: int) -> Camera:
        time = first + span * fraction
        placed = camera_at(turns(time), eyes(time), angles(time), width, height)
        return replace(placed, time=float(np.interp(time, times, moments)))

    return camera


def path_through(
    keyframes: Sequence[Camera],
    up: Array,
    frames: int,
    fps: float,
    size: tuple[int, int],
    *,
    loop: bool,
) -> CameraPath:
    flight = glide(keyframes, up, loop)
    return CameraPath([flight(t, *size) for t in np.linspace(0, 1, frames, endpoint=not loop)], fps)


def path_to_json(
    path: CameraPath,
    origin: Vector,
    time_range: TimeRange = (0.0, 0.0),
    rotation: Array | None = None,
) -> bytes:
    """As nerfstudio's camera_path.json, in the capture's coordinates: rotation · x + origin."""
    timed = moves(range_of(path.cameras))

    def entry(camera: Camera) -> dict[str, Any]:
        pose = rigid_transform(rotation, origin) @ transform_matrix(camera)
        angle, aspect = np.degrees(field_of_view(camera)), camera.width / camera.height
        timing = {"render_time": fraction_of(time_range, camera.time)} if timed else {}
        return {"camera_to_world": pose.ravel().tolist(), "fov": angle, "aspect": aspect, **timing}

    fields = {
        OUR_KEY: 1,
        "camera_type": "perspective",
        "render_width": path.cameras[0].width,
        "render_height": path.cameras[0].height,
        "fps": path.fps,
        "seconds": len(path.cameras) / path.fps,
        "camera_path": [entry(camera) for camera in path.cameras],
    }
    return json.dumps(fields).encode()


def rigid_transform(rotation: Array | None, origin: Vector) -> Array:
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([np.eye(3) if rotation is None else rotation, origin])
    return matrix


def _turning(keys: Sequence[Camera], up: Array) -> Callable[[float], Array]:
    """A rotation for each time, which is key n's at time n.

    The shortest turn between two level cameras is not level. So each is taken as a tripod's pan
    and tilt, and then whatever turn is left, which is none for a level one.
    """
    rotations, times = scipy.spatial.transform.Rotation, np.arange(len(keys))
    right = unit(np.cross(up, np.eye(3)[np.abs(up).argmin()]))
    level = np.array([right, -up, np.cross(up, right)])  # a camera with no pan and no tilt
    headings = np.array([heading_of(key.rotation, up) for key in keys]) @ level.T
    pans = np.unwrap(np.arctan2(headings[:, 0], headings[:, 2]))
    tilts = np.arcsin(np.clip([key.rotation[2] @ up for key in keys], -1, 1))
    tripod = np.column_stack([pans, tilts])
    whole = rotations.from_matrix([level @ key.rotation.T for key in keys])
    rest = (rotations.from_euler("YX", tripod).inv() * whole).as_euler("ZYX")
    aims = scipy.interpolate.CubicSpline(times, tripod, bc_type="clamped")
    # This one does not overshoot, so a rolled keyframe leaves the stretches beyond it level.
    rests = scipy.interpolate.PchipInterpolator(times, np.unwrap(rest, axis=0))

    def rotation(time: float) -> Array:
        turn = rotations.from_euler("YX", aims(time)) * rotations.from_euler("ZYX", rests(time))
        matrix: Array = turn.as_matrix().T @ level
        return matrix

    return rotation
