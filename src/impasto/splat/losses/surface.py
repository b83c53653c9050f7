"""Losses that make one surface of the Gaussians' planes in each view (2DGS and PGSR, 2024)."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from impasto.core.config import Count, Fraction
from impasto.core.files.schema import NonNegative
from impasto.core.protocols import MEDIAN_DEPTH, NORMAL, PLANE_DEPTH, Render
from impasto.splat.losses.base import Loss
from impasto.splat.render.planes import normals_from
from impasto.splat.sampling import Target

_SPREAD = 0.02  # of the depth; beyond it, a pixel's layers are more likely two surfaces than one


class SurfaceLoss(Loss):
    """Rendering planes costs about as much as the rest of a step, so only some steps do it."""

    needs = frozenset({"normals"})

    start: Fraction = 0.3
    """The progress at which it begins."""

    every: Count = 5
    """It applies to one in so many views."""

    def is_due(self, turn: int, progress: float) -> bool:
        return progress >= self.start and turn % self.every == 0


class NormalLoss(SurfaceLoss):
    """Rendered normals must be those of the rendered depth, and the blended depth the median."""

    name = "normal"

    weight: NonNegative = 0.14
    distortion: NonNegative = 10.0
    """The weight of the term for depth, beside that for normals."""

    def forward(self, render: Render, target: Target) -> Tensor:
        depth, median = render.layers[PLANE_DEPTH], render.layers[MEDIAN_DEPTH].detach()
        solid = (depth > 0) & (median > 0)
        if target.view.mask is not None:
            solid &= target.view.mask
        nearness = self.context.depth / depth.where(solid, self.context.depth)
        cosines = (normals_from(nearness, target.view.camera) * render.layers[NORMAL]).sum(dim=0)
        around = pad(solid, (1, 1, 1, 1))
        inner = solid & around[2:, 1:-1] & around[:-2, 1:-1] & around[1:-1, 2:] & around[1:-1, :-2]
        gaps = (depth - median).abs() / (_SPREAD * median).where(solid, torch.inf)
        return ((1 - cosines) * inner).mean() + self.distortion * _SPREAD * gaps.log1p().mean()
