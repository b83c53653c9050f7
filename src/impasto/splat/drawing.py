"""What every scene that is made of Gaussians does alike."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Array, Camera
from impasto.core.gaussians import AnyGaussians, Gaussians, MovingGaussians, sh_degree_of
from impasto.core.protocols import VELOCITY, Control, Render, RenderOptions
from impasto.core.splats import COLOUR, Lens, mean_depth
from impasto.ops.kernels import Kernels

STRAY_FRACTION = 0.01  # of the Gaussians on each side, which the bounds leave out
_DEGREE = "sh_degree"


@dataclass(frozen=True)
class Drawing:
    kernels: Kernels
    near: float
    antialiased: bool

    def render(
        self,
        gaussians: AnyGaussians,
        camera: Camera,
        options: RenderOptions,
        candidates: Tensor | None = None,
        velocities: Tensor | None = None,
        velocity_scale: float = 1.0,
    ) -> Render:
        kernels, most = self.kernels, sh_degree_of(gaussians)
        degree = min(most, int(options.controls.get(_DEGREE, most)))
        lens = Lens(camera, self.near, degree, self.antialiased)
        rows, splats = kernels.project(gaussians, lens, candidates)
        tiles = kernels.bin_tiles(splats, camera.width, 0, camera.height)
        colour, alpha, depth = kernels.blend(splats, tiles, options.background, depth=True)
        assert alpha is not None and depth is not None
        layers = {}
        if velocities is not None and VELOCITY in options.layers:
            turn = torch.from_numpy(velocity_scale * camera.rotation).to(splats)
            splats[:, COLOUR] = velocities[rows] @ turn.T
            layers[VELOCITY] = kernels.blend(splats, tiles, (0.0, 0.0, 0.0)).colour
        return Render(colour, alpha, mean_depth(depth, alpha), layers)


def bounds_of(means: Tensor) -> Array:
    if len(means) == 0:
        return np.zeros((2, 3))
    return np.quantile(means.double().numpy(force=True), [STRAY_FRACTION, 1 - STRAY_FRACTION], 0)


def degree_control(gaussians: Gaussians | MovingGaussians) -> Control:
    degree = sh_degree_of(gaussians)
    return Control(_DEGREE, "SH degree", 0, degree, 1, degree)
