"""Keeps a flight out of walls.

People back up to a wall to take a photo, so a smooth line through their cameras can pass behind it.
"""

from dataclasses import replace

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from impasto.core.camera import Array, Camera, spread_indices
from impasto.core.protocols import Scene
from impasto.export.paths.camera_path import CameraPath
from impasto.run.viewing.layout import middle_depth

STEPS = np.array([0, 0.05, 0.1, 0.15, 0.22, 0.3])  # forwards, of the distance to the point orbited
CLEAR = 0.9  # of the furthest that any of those steps sees
MOST_TRIED = 72  # frames
EASING = 1.5  # in frames that are tried


def cleared(path: CameraPath, scene: Scene, target: Array) -> CameraPath:
    """A loop round `target`, eased forwards wherever something is just in front of its cameras."""
    cameras, count = path.cameras, len(path.cameras)
    tried = spread_indices(count, MOST_TRIED)
    needed = [_step_needed(cameras[index], scene, target) for index in tried]
    # Widening by twice the easing keeps each step nearly whole where it is needed.
    widened = maximum_filter1d(needed, round(4 * EASING) + 1, mode="wrap")
    steps = np.interp(np.arange(count), tried, widened, period=count)
    steps = gaussian_filter1d(steps, EASING * count / MOST_TRIED, mode="wrap")
    return replace(path, cameras=[_advanced(*pair) for pair in zip(cameras, steps, strict=True)])


def _step_needed(camera: Camera, scene: Scene, target: Array) -> float:
    steps = STEPS * np.linalg.norm(target - camera.eye)
    reach = steps + [middle_depth(scene, _advanced(camera, step)) for step in steps]
    return float(steps[np.argmax(reach >= CLEAR * reach.max())])


def _advanced(camera: Camera, step: float) -> Camera:
    return camera.relative_to(-step * camera.rotation[2])
