"""The flights that need no path from the user."""

import numpy as np

from impasto.core.camera import Camera
from impasto.core.framing import Framing
from impasto.core.protocols import Scene
from impasto.export.paths.camera_path import CameraPath
from impasto.export.paths.clearance import cleared
from impasto.export.paths.default_path import default_path
from impasto.run.viewing.layout import Layout
from impasto.run.viewing.opened import OpenedScene


def default_flight(
    opened: OpenedScene, scene: Scene, lens: Camera, frames: int, fps: float
) -> CameraPath:
    opened = opened.without_first_view()
    path = default_path(opened.framing, opened.layout, opened.route, lens, frames, fps)
    surrounded = opened.layout is Layout.AROUND and not opened.field_of_view.contain
    return cleared(path, scene, opened.framing.target) if surrounded and opened.route else path


def turntable(
    framing: Framing, lens: Camera, arc: float, elevation: float | None, frames: int, fps: float
) -> CameraPath:
    """Whole turns start at the first view, and any other arc has it in the middle.

    Angles are in degrees. A positive arc moves the camera to its right.
    """
    whole, axes = arc % 360 == 0, framing.axes()
    turns = np.radians(np.linspace(0, arc, frames, endpoint=not whole) - (0 if whole else arc / 2))
    own = np.arcsin((framing.eye - framing.target) @ framing.up / framing.distance)
    rise = own if elevation is None else np.radians(elevation)
    level = np.cos(rise) * np.column_stack([np.sin(turns), -np.cos(turns)])
    eyes = framing.target + framing.distance * (level @ axes[:2] + np.sin(rise) * framing.up)
    view = framing.target, framing.up, lens.fy, lens.width, lens.height
    return CameraPath([Camera.looking_at(eye, *view) for eye in eyes], fps)
