"""A flight that suits the capture, by staying where its cameras were."""

from collections.abc import Sequence

import numpy as np
from scipy.ndimage import gaussian_filter1d

from impasto.core.camera import Array, Camera, spread_indices
from impasto.core.framing import FIELD_OF_VIEW, Framing, field_of_view, focal_for, unit
from impasto.export.camera_path import CameraPath, path_through
from impasto.train.survey import Layout

WIDEST_GAP = np.radians(75)  # in a ring of cameras, that an orbit still crosses
SMOOTHING = np.radians(35)  # of an orbit's height and radius
MOST_KEYFRAMES = 24


def default_path(
    framing: Framing,
    layout: Layout,
    cameras: Sequence[Camera],
    frames: int,
    fps: float,
    size: tuple[int, int],
) -> CameraPath:
    """All but a roaming one end where they began."""
    if layout is Layout.ROAMING and len(cameras) > 1:
        return path_through(_smoothed(cameras), frames, fps, size, loop=False)
    phase, axes = np.linspace(0, 2 * np.pi, frames, endpoint=False), framing.axes()
    taken = cameras if cameras and layout is not Layout.ABOVE else []
    eyes = (np.array([camera.eye for camera in taken] or [framing.eye]) - framing.target) @ axes.T
    if layout is Layout.FACING:
        places = _sweep(eyes, (framing.eye - framing.target) @ axes.T, phase)
    else:
        places = _orbit(eyes, phase)
    angle = float(np.median([field_of_view(camera) for camera in taken] or [FIELD_OF_VIEW]))
    view = framing.target, framing.up, focal_for(angle, size[1]), *size
    return CameraPath([Camera.looking_at(framing.target + p @ axes, *view) for p in places], fps)


def _orbit(eyes: Array, phase: Array) -> Array:
    """Right round, or to and fro over the arc that has cameras. Angle zero is the first view's."""
    angles = np.arctan2(eyes[:, 0], -eyes[:, 1])
    ordered = np.sort(angles)
    gaps = np.diff(ordered, append=ordered[0] + 2 * np.pi)
    turn = phase
    if len(eyes) > 1 and gaps.max() > WIDEST_GAP:
        middle = ordered[gaps.argmax()] + gaps.max() / 2 + np.pi
        turn = middle + 0.9 * (np.pi - gaps.max() / 2) * np.sin(phase)
    weights = np.exp((np.cos(turn[:, None] - angles) - 1) / SMOOTHING**2)
    weights /= weights.sum(axis=1, keepdims=True)
    radius, height = weights @ np.hypot(eyes[:, 0], eyes[:, 1]), weights @ eyes[:, 2]
    return np.column_stack([radius * np.sin(turn), -radius * np.cos(turn), height])


def _sweep(eyes: Array, first: Array, phase: Array) -> Array:
    """An ellipse across the view, within the cameras' spread."""
    across = np.array([[1.0, 0, 0], unit(np.cross(first, [1, 0, 0]))])
    low, high = np.quantile((eyes - first) @ across.T, [0.1, 0.9], axis=0)
    radii = np.maximum((high - low) / 2, 0.01 * np.linalg.norm(first))
    places: Array = (
        first + ((low + high) / 2 + radii * np.c_[np.sin(phase), np.cos(phase)]) @ across
    )
    return places


def _smoothed(cameras: Sequence[Camera]) -> list[Camera]:
    """Some of them, in order, without the shake of the hand that held them."""
    width = max(0.3, len(cameras) / MOST_KEYFRAMES / 2)
    eyes = gaussian_filter1d([camera.eye for camera in cameras], width, axis=0, mode="nearest")
    axes = gaussian_filter1d([camera.rotation for camera in cameras], width, axis=0, mode="nearest")
    return [
        Camera.looking_at(eyes[i], eyes[i] + axes[i, 2], -axes[i, 1], c.fy, c.width, c.height)
        for i in spread_indices(len(cameras), MOST_KEYFRAMES)
        for c in [cameras[i]]
    ]
