"""Gaussians as a Scene."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from impasto.core.camera import Array, Camera
from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.gaussians import Gaussians, MovingGaussians, sh_degree_of, take_rows
from impasto.core.protocols import SH_DEGREE, Control, Render, RenderOptions
from impasto.core.trim import Trim
from impasto.ops.interfaces import Kernels
from impasto.splat.pruning.clusters import cluster_sizes
from impasto.splat.render.renderer import Frame, Renderer
from impasto.splat.sky.distance import backdrop_rows, is_distant

STRAY_FRACTION = 0.01  # of the Gaussians on each side, which the bounds leave out


@dataclass(frozen=True)
class SplatScene:
    model: Gaussians
    kernels: Kernels
    near: float
    up: Array
    antialiased: bool = False
    time_range: tuple[float, float] = (0.0, 0.0)
    group: Group = field(default=SINGLE_PROCESS, kw_only=True)  # see Renderer
    sky: bool | None = field(default=None, kw_only=True)  # whether it has a shell, if that is known

    @cached_property
    def renderer(self) -> Renderer:
        sky = len(backdrop_rows(self.model.means)) > 0 if self.sky is None else self.sky
        return Renderer(self.kernels, self.near, self.antialiased, self.group, sky)

    def with_model(self, model: Gaussians) -> "SplatScene":
        """Other Gaussians, drawn as these are, with nothing that a subclass adds."""
        return SplatScene(model, self.kernels, self.near, self.up, self.antialiased, sky=self.sky)

    def bounds(self) -> Array:
        return self._bounds.copy()

    @cached_property
    def _bounds(self) -> Array:
        return bounds_of(self.model.means)

    def controls(self) -> Sequence[Control]:
        return [degree_control(self.model)]

    def gaussians(self, controls: Mapping[str, float] | None = None) -> Gaussians:
        return self.model

    def trimmed(self, trim: Trim) -> "SplatScene":
        return replace(self, model=take_rows(self.model, self._kept(trim))) if trim else self

    def rows_kept(self, trim: Trim) -> torch.Tensor:
        return self._kept(trim).nonzero()[:, 0]

    def _kept(self, trim: Trim) -> torch.Tensor:
        kept = torch.ones_like(self.model.opacity_logits, dtype=torch.bool)
        if trim.crop is not None:
            kept &= trim.crop.contains(self.model.means)
        for cut in trim.cuts:
            kept &= cut.contains(self.model.means) == cut.keep
        if trim.floaters:
            kept &= self._cluster_sizes > trim.floaters
        return kept

    @cached_property
    def _cluster_sizes(self) -> torch.Tensor:
        return cluster_sizes(self.model)

    def render(self, camera: Camera, options: RenderOptions) -> Render:
        return self.renderer.render(self.model, camera, options)

    def frame(self, camera: Camera, options: RenderOptions | None = None) -> Frame:
        """Over black."""
        renderer = self.renderer
        return renderer.frame(self.model, renderer.settings_for(self.model, camera, options))


def bounds_of(means: torch.Tensor) -> Array:
    if len(means) == 0:
        return np.zeros((2, 3))
    means = means[~is_distant(means)]
    return np.quantile(means.double().numpy(force=True), [STRAY_FRACTION, 1 - STRAY_FRACTION], 0)


def degree_control(gaussians: Gaussians | MovingGaussians) -> Control:
    degree = sh_degree_of(gaussians)
    return Control(SH_DEGREE, "SH degree", 0, degree, 1, degree)
