"""New Gaussians for what a photo shows and the scene lacks at that moment.

Splitting only spreads from what is there, so it never finds a thing that appears, or that has
moved by more than its own width.
"""

import math

import numpy as np
import torch

from impasto.core.camera import Camera
from impasto.core.gaussians import SH_CONSTANT, MovingGaussians
from impasto.core.protocols import RenderOptions, ViewSource
from impasto.core.view import Colour
from impasto.splat.dynamic.scene import RotorScene
from impasto.splat.stereo import DEPTHS, LEAST_BASELINE, NEIGHBOURS, Sweep

LEAST_ERROR = 0.07  # of a pixel's colour, on average over its channels
MOST_A_PHOTO = 60
WORST_MISMATCH = 25.0  # of 255, on average over the other photos; less than not being seen costs
DEPTH_RANGE = (0.25, 2.0)  # of the typical depth
OPACITY, WIDTH = 0.3, 1.0  # the width is in pixels of the small photos


class Births:
    def __init__(self, views: ViewSource, depth: float, background: Colour) -> None:
        self._views, self._depth, self._background = views, depth, background
        self._eyes = np.array([camera.eye for camera in views.cameras])
        self._times = np.array([camera.time for camera in views.cameras])

    def missing_from(
        self, scene: RotorScene, photo: int, life: float, random: np.random.Generator
    ) -> MovingGaussians:
        """On the host."""
        sweep = Sweep(self._views, random)
        view = sweep.small(photo)
        image = scene.render(view.camera, RenderOptions(self._background)).colour.cpu()
        wrong = (image - view.over(self._background)).abs().mean(dim=0) > LEAST_ERROR
        cells = random.permutation(np.argwhere((wrong & view.opaque()).numpy())[:, ::-1])
        bounds = self._depth * np.geomspace(*DEPTH_RANGE, 2 * DEPTHS + 1)
        others = self._neighbours(photo, view.camera)
        points, costs = sweep.best_depths(view, cells[:MOST_A_PHOTO], bounds, others)
        agreed = costs < WORST_MISMATCH * len(others)

        count, positions = int(agreed.sum()), points.positions[agreed]
        widths = WIDTH * view.camera.pixels_of(positions)[1] / view.camera.fx
        time = scene.timeline.length_at(view.camera.time)
        scales = np.column_stack([widths, widths, widths, np.full(count, life)])
        sh = torch.zeros(count, *scene.model.sh.shape[1:])
        sh[:, 0] = torch.from_numpy((points.colours[agreed] / 255 - 0.5) / SH_CONSTANT)
        return MovingGaussians(
            torch.from_numpy(np.column_stack([positions, np.full(count, time)])).float(),
            torch.from_numpy(np.log(scales)).float(),
            torch.eye(1, 8).repeat(count, 1),
            torch.full((count,), math.log(OPACITY / (1 - OPACITY))),
            sh,
        )

    def _neighbours(self, photo: int, camera: Camera) -> list[int]:
        """The nearest in time, and then in space, of those that stand far enough away."""
        distances = np.linalg.norm(self._eyes - self._eyes[photo], axis=1)
        order = np.lexsort([distances, np.abs(self._times - camera.time)])
        others: list[int] = order[distances[order] > LEAST_BASELINE * self._depth].tolist()
        return others[:NEIGHBOURS]
