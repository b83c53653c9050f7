"""Gaussians as a Scene."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from impasto.core.camera import Array, Camera
from impasto.core.gaussians import Gaussians, sh_degree_of, take_rows
from impasto.core.protocols import Control, Render, RenderOptions
from impasto.core.splats import Lens, mean_depth
from impasto.core.trim import Trim
from impasto.ops.kernels import Kernels

STRAY_FRACTION = 0.01  # of the Gaussians on each side, which the bounds leave out


@dataclass(frozen=True)
class SplatScene:
    model: Gaussians
    kernels: Kernels
    near: float
    up: Array
    antialiased: bool = False
    time_range: tuple[float, float] = (0.0, 0.0)

    def bounds(self) -> Array:
        means = self.model.means.double().numpy(force=True)
        if len(means) == 0:
            return np.zeros((2, 3))
        return np.quantile(means, [STRAY_FRACTION, 1 - STRAY_FRACTION], axis=0)

    def controls(self) -> Sequence[Control]:
        degree = sh_degree_of(self.model)
        return [Control("sh_degree", "SH degree", 0, degree, 1, degree)]

    def gaussians(self, controls: Mapping[str, float] | None = None) -> Gaussians:
        return self.model

    def trimmed(self, trim: Trim) -> "SplatScene":
        if not trim:
            return self
        kept = torch.ones_like(self.model.opacity_logits, dtype=torch.bool)
        if trim.crop is not None:
            kept &= trim.crop.contains(self.model.means)
        if trim.floaters:
            kept &= self._clump_sizes > trim.floaters
        return replace(self, model=take_rows(self.model, kept))

    @cached_property
    def _clump_sizes(self) -> torch.Tensor:
        from impasto.splat.floaters import clump_sizes  # benchmarks/gpu.py runs without scipy

        return clump_sizes(self.model)

    def render(self, camera: Camera, options: RenderOptions) -> Render:
        kernels, most = self.kernels, sh_degree_of(self.model)
        degree = min(most, int(options.controls.get("sh_degree", most)))
        splats = kernels.project(
            self.model, Lens(camera, self.near, degree, self.antialiased)
        ).splats
        tiles = kernels.bin_tiles(splats, camera.width, 0, camera.height)
        colour, alpha, depth = kernels.blend(splats, tiles, options.background, depth=True)
        assert alpha is not None and depth is not None
        return Render(colour, alpha, mean_depth(depth, alpha))
