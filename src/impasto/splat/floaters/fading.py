"""Looks for each kind of floater from a few cameras, before each refinement."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from impasto.core.camera import Array
from impasto.core.protocols import ViewSource
from impasto.splat.config import FloaterConfig
from impasto.splat.floaters.clearance import (
    clear_depth,
    find_in_the_way,
    stops_from,
    surface_points,
)
from impasto.splat.floaters.haze import find_haze
from impasto.splat.floaters.near_sky import find_near_sky
from impasto.splat.model import Model, Snapshot
from impasto.splat.render.renderer import Frame
from impasto.splat.sampling import shuffled
from impasto.splat.sky.masks import find_sky

SIDE = 128  # pixels on the longer side of the depth images
_MOST_POINTS = 3000
_DEAD_LOGIT = -20.0
_SHRINKAGE = 0.4  # of the log scales, for each stop whose view a Gaussian reaches into


class FloaterFader:
    """They are left transparent, for the strategy to remove."""

    def __init__(
        self, model: Model[Any], views: ViewSource, config: FloaterConfig, seed: int
    ) -> None:
        self._model, self._cameras, self._config, self._seed = model, views.cameras, config, seed
        self._renderer, seeds = replace(model.renderer, antialiased=False), views.seed_points()
        points = np.zeros((0, 3)) if seeds is None else seeds.positions
        self._points = points[:: 1 + len(points) // _MOST_POINTS]
        masks = {} if model.initial.shell is None else find_sky(views, model.up)
        self._skies = [mask for mask in masks.values() if mask.sky.any()]

    def fade(self, refinement: int) -> None:
        model, config = self._model, self._config
        points = self._surface_points()
        for index, snapshot, frame in self._frames(refinement):
            depths = frame.expected_depth()
            self._fade(model.always_faint(find_haze(frame, depths, config), config.max_opacity))
            self._clear_way(index, snapshot, depths, points, refinement)
        for index in self._next(len(self._skies), refinement):
            self._fade(find_near_sky(model, self._skies[index]))

    def clear_ways(self, refinement: int, progress: float) -> None:
        """After the last refinement, while there is still time to heal what this takes."""
        if len(self._points) and progress < self._config.between_until:
            points = self._surface_points()
            for index, snapshot, frame in self._frames(refinement):
                self._clear_way(index, snapshot, frame.expected_depth(), points, refinement)

    def _surface_points(self) -> Array:
        model = self._model
        if not self._config.between_until:
            return self._points[:0]
        group = self._renderer.group
        return surface_points(model.table.gaussians, self._points, model.initial.depth, group)

    def _frames(self, refinement: int) -> Iterator[tuple[int, Snapshot, Frame]]:
        for index in self._next(len(self._cameras), refinement):
            camera = self._cameras[index].within(SIDE)
            now = self._model.at(self._model.table.gaussians, camera.time)
            raster = self._renderer.settings(camera, 0)
            yield (
                index,
                now,
                self._renderer.frame(now.gaussians, raster, candidates=now.candidates, depth=True),
            )

    def _clear_way(
        self, index: int, snapshot: Snapshot, depths: Tensor, points: Array, refinement: int
    ) -> None:
        """Without points, nothing would tell a floater from a subject that is in the way."""
        if len(points):
            random = np.random.default_rng([self._seed, refinement, index, 7])
            stops = stops_from(self._cameras, index, clear := clear_depth(depths), random)
            for rows, reaching in find_in_the_way(self._renderer, snapshot, stops, clear, points):
                self._fade(rows)
                self._model.table.gaussians.log_scales[reaching, :3] -= _SHRINKAGE

    def _next(self, count: int, refinement: int) -> list[int]:
        order, first = shuffled(count, self._seed, 0), refinement * self._config.cameras
        return [order[n % count] for n in range(first, first + min(self._config.cameras, count))]

    def _fade(self, rows: Tensor) -> None:
        self._model.table.gaussians.opacity_logits.index_fill_(0, rows, _DEAD_LOGIT)
