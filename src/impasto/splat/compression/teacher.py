"""Renders of the whole scene, for a smaller one to follow. So that needs no photos."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import count
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from impasto.core.arrays.splats import DEPTH, Layers, RasterSettings
from impasto.core.camera import Array, Camera, spread_cameras
from impasto.core.gaussians import SH_CONSTANT, Gaussians, sh_degree_of
from impasto.core.view import GREY
from impasto.splat.render.renderer import Frame, Renderer

SIDE = 1024  # pixels on the longer side of a view, at most
MOST_PIXELS, MOST_PROJECTIONS = 60_000_000, 100_000_000  # in all the views
FEWEST_VIEWS = 24
BETWEEN = 2  # views are made up for each camera, or the student would learn the cameras by heart
STRIDE = 2  # a step takes every second pixel each way
_NEIGHBOURS = 4
_ALPHA_WEIGHT = 0.25  # which, over grey, gives the mean error over random backgrounds


class Curvature(NamedTuple):
    """The mean squared error of the pictures that a change of one causes. It is on the CPU."""

    parameters: Gaussians
    eyes: Tensor  # [V, 3]
    colours: Tensor  # [N, V], of a change in one channel of its colour, in each of those views


class Teacher:
    def __init__(
        self, renderer: Renderer, whole: Gaussians, cameras: Sequence[Camera], depth: float
    ) -> None:
        """`depth` is the typical distance from the cameras to the scene."""
        self.renderer, self.whole, self._depth = renderer, whole, depth
        cameras = [camera.within(SIDE) for camera in cameras]
        self.pixels = fmean(camera.width * camera.height for camera in cameras)
        most = min(MOST_PIXELS / self.pixels, MOST_PROJECTIONS / len(whole.means))
        cameras, self._random = (
            spread_cameras(cameras, max(FEWEST_VIEWS, int(most))),
            np.random.default_rng(0),
        )
        more = min(BETWEEN * len(cameras), int(most) - len(cameras))
        self.cameras = [*cameras, *self._between(cameras, more)]
        self._images: dict[tuple[int, int], Tensor] = {}
        self._turns = (
            (index, (epoch + index) % STRIDE**2)
            for epoch in count()
            for index in self._random.permutation(len(self.cameras)).tolist()
        )

    @property
    def share_in_view(self) -> float:
        """Of the Gaussians, in a typical view."""
        return float(np.linalg.norm(self._sights, axis=2).mean())

    @property
    def spread(self) -> float:
        """The spherical variance, from 0 to 1, of the directions that a Gaussian is seen from."""
        lengths = np.linalg.norm(self._sights, axis=2).sum()
        return 1 - float(np.linalg.norm(self._sights.sum(axis=0), axis=1).sum() / max(1, lengths))

    @cached_property
    def _sights(self) -> Array:
        """[V, N, 3]: unit vectors to some of the Gaussians, or zero for those out of view."""
        means = self.whole.means[:: 1 + len(self.whole.means) // 1000].double().numpy(force=True)
        offsets = np.array([(means - c.eye) * c.pixels_of(means)[2][:, None] for c in self.cameras])
        sights: Array = offsets / np.linalg.norm(offsets, axis=2, keepdims=True).clip(1e-300)
        return sights

    def expect(self, steps: int) -> None:
        """If they will need most pixels, whole views are quicker to draw than their parts."""
        if steps > 2 * len(self.cameras) > len(self._images) / 2:
            for index, camera in enumerate(self.cameras):
                raster = self.renderer.settings_for(self.whole, camera)
                image = _planes(self.renderer.frame(self.whole, raster, GREY)).half()
                for corner in range(STRIDE**2):
                    left, top = _offsets(camera, corner)
                    self._images[index, corner] = image[:, top::STRIDE, left::STRIDE].clone()

    def gradient(self, student: Gaussians) -> tuple[RasterSettings, Frame, Tensor]:
        """For the next view: how it was drawn, and the gradient of its splats' squared error."""
        index, corner = turn = next(self._turns)
        if turn not in self._images:
            self._images[turn] = _planes(
                self._drawn(self.whole, self.cameras[index], corner)[1]
            ).half()
        raster, frame = self._drawn(student, self.cameras[index], corner)
        error = _planes(frame).sub_(self._images[turn])
        return raster, frame, frame.backward(Layers(error[:3], _ALPHA_WEIGHT * error[3]))

    def curvature(self, student: Gaussians, views: int) -> Curvature:
        """For random signs v, the mean of (v·J)² is the diagonal of the Gauss-Newton matrix."""
        total, pixels = Gaussians._make(map(torch.zeros_like, student)), 0
        random = torch.Generator().manual_seed(0)
        cameras = spread_cameras(self.cameras, views)
        colours = student.means.new_zeros(len(cameras), len(student.means))
        for turn, camera in enumerate(cameras):
            raster, frame = self._drawn(student, camera, turn % STRIDE**2, depth=True)
            frame.splats[:, DEPTH] = 0  # whose gradient is then each one's Σ α·T
            signs = torch.empty(4, raster.camera.height, raster.camera.width)
            signs = signs.random_(2, generator=random).mul_(2).sub_(1).to(frame.splats)
            d_splats = frame.backward(
                Layers(signs[:3], _ALPHA_WEIGHT**0.5 * signs[3], torch.ones_like(signs[3]))
            )
            colours[turn, frame.rows] = d_splats[:, DEPTH]
            d_splats[:, DEPTH] = 0
            found = self.renderer.kernels.project_backward(student, raster, frame.rows, d_splats)[0]
            for sums, gradient in zip(total, found, strict=True):
                sums.index_add_(0, frame.rows, gradient.square_())
            pixels += signs[:3].numel()
        eyes = torch.from_numpy(np.array([camera.eye for camera in cameras])).float()
        # One image of signs is too noisy a guide to a single view, so Σ α·T shares out their sum.
        colours *= total.sh[:, 0].mean(dim=1) / (
            SH_CONSTANT**2 * pixels * colours.sum(dim=0)
        ).clamp(min=1e-20)
        return Curvature(
            Gaussians._make((sums / pixels).cpu() for sums in total), eyes, colours.T.cpu()
        )

    def _drawn(
        self, gaussians: Gaussians, camera: Camera, corner: int, *, depth: bool = False
    ) -> tuple[RasterSettings, Frame]:
        strided = camera.strided(STRIDE, *_offsets(camera, corner))
        raster = self.renderer.settings(strided, sh_degree_of(gaussians), STRIDE)
        return raster, self.renderer.frame(gaussians, raster, GREY, depth=depth)

    def _between(self, cameras: Sequence[Camera], wanted: int) -> Iterator[Camera]:
        poses = np.array(
            [[*camera.eye / self._depth, *camera.rotation.ravel() / 2] for camera in cameras]
        )
        for turn in range(wanted if len(cameras) > 1 else 0):
            own = turn * len(cameras) // wanted
            nearest = np.linalg.norm(poses - poses[own], axis=1).argsort()[1 : 1 + _NEIGHBOURS]
            other = cameras[self._random.choice(nearest)]
            if np.trace(other.rotation @ cameras[own].rotation.T) > 1:  # under a right angle apart
                yield cameras[own].towards(other, self._random.uniform(0.15, 0.85))


def _offsets(camera: Camera, corner: int) -> tuple[int, int]:
    return min(corner // STRIDE, camera.width - 1), min(corner % STRIDE, camera.height - 1)


def _planes(frame: Frame) -> Tensor:
    colour, alpha, _ = frame.layers
    assert alpha is not None
    return torch.cat([colour, alpha[None]])
