"""The browser's coordinates: +z up, with the subject at the origin and always equally far off.

So its controls, gizmos and 16-bit splats suit a coin and a quarry alike.
"""

import numpy as np
import viser

from impasto.core.camera import Array, Camera, rotation_of, wxyz_of
from impasto.core.framing import Framing
from impasto.export.paths.camera_path import camera_at

DISTANCE = 3.0  # from the first view to its target
LONGEST_SIDE = 2560  # of a frame, whatever the window


class ViewerCoordinates:
    def __init__(self, framing: Framing) -> None:
        self.axes, self._centre = framing.axes(), framing.target
        self.scale = DISTANCE / framing.distance

    def from_scene(self, points: Array) -> Array:
        return self.scale * (points - self._centre) @ self.axes.T

    def to_scene(self, points: Array) -> Array:
        return points @ self.axes / self.scale + self._centre

    def wxyz_of(self, axes: Array) -> Array:
        """The orientation of something whose own axes, in the scene, are these rows."""
        return wxyz_of(self.axes @ axes.T)

    def axes_of(self, wxyz: Array) -> Array:
        return rotation_of(np.asarray(wxyz, float)).T @ self.axes

    def camera_of(self, client: viser.ClientHandle) -> Camera | None:
        """None while the window has no size, or if the browser has sent nonsense."""
        eye = client.camera
        wxyz, position, angle = eye.wxyz, eye.position, eye.fov
        width, height = eye.image_width, eye.image_height
        sound = np.isfinite([*wxyz, *position, width, height]).all() and np.any(wxyz)
        if not (sound and 0 < angle < np.pi and min(width, height) >= 1):
            return None
        camera = camera_at(self.axes_of(wxyz), self.to_scene(position), angle, width, height)
        return camera.within(LONGEST_SIDE)

    def orbit(self, client: viser.ClientHandle, framing: Framing) -> None:
        with client.atomic():
            client.camera.position = self.from_scene(framing.eye)
            client.camera.look_at = self.from_scene(framing.target)

    def move(self, client: viser.ClientHandle, camera: Camera) -> None:
        """To the camera's place and direction, level, so that orbiting still feels the same."""
        eye, forward = self.from_scene(camera.eye), self.axes @ camera.rotation[2]
        with client.atomic():
            client.camera.position = eye
            client.camera.look_at = eye + forward * max(-eye @ forward, DISTANCE / 3)
