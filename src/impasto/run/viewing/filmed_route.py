"""A scene that one camera filmed can be trusted only from near where that then was."""

from dataclasses import dataclass, replace

import numpy as np

from impasto.core.camera import Array, Camera
from impasto.core.framing import unit
from impasto.core.timing import moves, range_of
from impasto.run.viewing.opened import OpenedScene

REACH = 0.12  # from the camera, in distances to its subject
ANGLE = 0.15  # radians from where it looked
_MOST_STEP = 0.15  # of that distance, from one frame to the next


@dataclass(frozen=True)
class FilmedRoute:
    times: Array  # [N], rising
    poses: Array  # [N, 6]: an eye, and then a direction
    up: Array
    reach: float

    @classmethod
    def of(cls, opened: OpenedScene) -> "FilmedRoute | None":
        """None for a file, which has no cameras, and if photos of one time come from all round."""
        cameras = sorted(opened.cameras(), key=lambda camera: camera.time)
        if not cameras or not moves(range_of(cameras)) or not moves(opened.scene().time_range):
            return None
        times = np.array([camera.time for camera in cameras])
        poses = np.array([[*camera.eye, *camera.rotation[2]] for camera in cameras])
        steps = np.linalg.norm(np.diff(poses[:, :3], axis=0), axis=1) / opened.photo_distance
        if (np.diff(times) == 0).any() or np.quantile(steps, 0.9) > _MOST_STEP:
            return None
        return cls(times, poses, opened.framing.up, REACH * opened.photo_distance)

    def camera_at(self, time: float) -> Camera:
        pose = np.array([np.interp(time, self.times, column) for column in self.poses.T])
        return Camera.looking_at(pose[:3], pose[:3] + pose[3:], self.up, 1, 1, 1)

    def holding(self, camera: Camera) -> Camera:
        """That camera itself if it is near enough at its time, and else the nearest that is."""
        filmed, ahead = self.camera_at(camera.time), camera.rotation[2]
        eye = _within(camera.eye, filmed.eye, self.reach)
        sight = unit(_within(ahead, filmed.rotation[2], ANGLE))
        if max(np.linalg.norm(eye - camera.eye) / self.reach, np.linalg.norm(sight - ahead)) < 2e-3:
            return camera
        held = Camera.looking_at(eye, eye + sight, self.up, 1, 1, 1)
        return replace(camera, camera_from_world=held.camera_from_world)


def _within(point: Array, centre: Array, radius: float) -> Array:
    gap = float(np.linalg.norm(point - centre))
    near: Array = centre + (point - centre) * radius / max(radius, gap)
    return near
