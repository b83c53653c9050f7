"""Holds depth to the capture's own points, which were triangulated from full-size photos."""

import numpy as np
import torch
from torch import Tensor

from impasto.core.files.schema import NonNegative
from impasto.core.protocols import MEDIAN_DEPTH, Render
from impasto.core.sampling import projected, sampled
from impasto.splat.losses.surface import SurfaceLoss
from impasto.splat.sampling import Target

MOST_POINTS = 50_000
# Of its depth: about how far a point is out; and beyond what it is taken to be hidden or false.
NOISE, FURTHEST = 0.001, 0.02


class TiePointLoss(SurfaceLoss):
    """A robust mean of the relative error in median depth, at the points that lie near it."""

    name = "tie_points"

    weight: NonNegative = 0.05

    def setup(self) -> None:
        seeds = self.context.views.seed_points()
        points = np.zeros((0, 3)) if seeds is None else seeds.positions
        points = points[:: 1 + len(points) // MOST_POINTS]
        self._points = torch.from_numpy(points).to(self.context.table.gaussians.means)

    def forward(self, render: Render, target: Target) -> Tensor:
        if not len(self._points):
            return render.colour.new_zeros(())
        places, z = projected(
            self._points, self.context.corrected(target.photo, target.view.camera)
        )
        shown = (places.abs().amax(dim=1) < 1) & (z > 0)
        depth = sampled(render.layers[MEDIAN_DEPTH][None], places.clamp(-1, 1))[0]
        errors = (depth / z.where(shown, torch.inf) - 1).abs()
        return ((errors / NOISE).log1p() * (errors < FURTHEST)).sum() / shown.sum().clamp(min=100)
