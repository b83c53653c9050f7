"""What every scene that is made of Gaussians does alike."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Array, Camera
from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.gaussians import AnyGaussians, Gaussians, MovingGaussians, sh_degree_of
from impasto.core.protocols import VELOCITY, Control, Render, RenderOptions
from impasto.core.splats import COLOUR, Projected, RasterSettings, mean_depth
from impasto.ops.interfaces import Kernels
from impasto.splat.render.balancing import band_of

STRAY_FRACTION = 0.01  # of the Gaussians on each side, which the bounds leave out
_DEGREE = "sh_degree"


@dataclass(frozen=True)
class Renderer:
    kernels: Kernels
    near: float
    antialiased: bool
    group: Group = SINGLE_PROCESS  # whose ranks each draw their own Gaussians, all together

    def render(
        self,
        gaussians: AnyGaussians,
        camera: Camera,
        options: RenderOptions,
        candidates: Tensor | None = None,
        velocities: Tensor | None = None,
        velocity_scale: float = 1.0,
    ) -> Render:
        rows, splats = self.project(gaussians, camera, options, candidates)
        layers = {}
        if velocities is not None and VELOCITY in options.layers:
            turn = torch.from_numpy(velocity_scale * camera.rotation).to(splats)
            layers[VELOCITY] = velocities[rows] @ turn.T
        return self.blend(splats, camera, options, layers)

    def project(
        self,
        gaussians: AnyGaussians,
        camera: Camera,
        options: RenderOptions,
        candidates: Tensor | None = None,
    ) -> Projected:
        most = sh_degree_of(gaussians)
        degree = min(most, int(options.controls.get(_DEGREE, most)))
        raster = RasterSettings(camera, self.near, degree, self.antialiased)
        return self.kernels.project(gaussians, raster, candidates)

    def blend(
        self,
        splats: Tensor,
        camera: Camera,
        options: RenderOptions,
        layers: Mapping[str, Tensor] | None = None,
    ) -> Render:
        """Each of `layers` [V, 3] is blended in place of the colours, over nothing."""
        band = band_of(self.kernels, self.group, splats, camera)
        colour, alpha, depth = band.blend(options.background, depth=True)
        assert alpha is not None and depth is not None
        blended = {}
        for name, values in (layers or {}).items():
            band.splats[:, COLOUR] = band.routed(values)
            blended[name] = band.whole(band.blend((0.0, 0.0, 0.0)).colour)
        colour, alpha, depth = map(band.whole, (colour, alpha, mean_depth(depth, alpha)))
        return Render(colour, alpha, depth, blended)


def bounds_of(means: Tensor) -> Array:
    if len(means) == 0:
        return np.zeros((2, 3))
    return np.quantile(means.double().numpy(force=True), [STRAY_FRACTION, 1 - STRAY_FRACTION], 0)


def degree_control(gaussians: Gaussians | MovingGaussians) -> Control:
    degree = sh_degree_of(gaussians)
    return Control(_DEGREE, "SH degree", 0, degree, 1, degree)
