"""Steepest density control (Wang et al., 2025).

Moving two halves of a Gaussian to ±δ changes the loss by δᵀSδ/2, where S is its splitting matrix.
Here δ is measured in the Gaussian's own standard deviations, so that the least eigenvalue is the
gain of a real split, and can rank Gaussians of any size against each other.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import normalize

from impasto.core.arrays.splats import SPLITTING_WIDTH, Projected, RasterSettings
from impasto.core.files.schema import NonNegative, Positive
from impasto.core.gaussians import take_rows
from impasto.core.random import normal
from impasto.ops.reference.methods import packed, unpacked
from impasto.ops.reference.projection import factored
from impasto.splat.part import Context
from impasto.splat.render.renderer import Frame
from impasto.splat.strategies.base import Step
from impasto.splat.strategies.classic import ClassicStrategy
from impasto.splat.strategies.vanilla import VanillaStrategy


class SteepStrategy(ClassicStrategy):
    """SteepGS's splits, which grow to a count as the default recipe's do."""

    name = "steep"
    needs = frozenset({"absgrad", "cap", "still", "splitting_matrix"})

    gain_power: Positive = 0.3
    """A Gaussian is drawn by its gain from a split, to this power. That vanishes as scales and
    opacities converge, so alone it is noisy."""

    absgrad_power: Positive = 2.0
    """It is also drawn by its absgrad, to this power."""

    def observe(self, frame: Frame, d_splats: Tensor) -> None:
        _add_splitting_matrices(self.context, frame, d_splats)
        super().observe(frame, d_splats)

    def _proposals(self) -> tuple[Tensor, Tensor]:
        gains, directions = _take_best_splits(self.context)
        return gains**self.gain_power * self._take_absgrad() ** self.absgrad_power, directions


class VanillaSteepStrategy(VanillaStrategy):
    """The paper's own: of those that 3DGS would grow, it splits only the saddles."""

    name = "vanilla_steep"
    needs = frozenset({"still", "splitting_matrix"})

    min_gain: NonNegative = 1e-6
    """How far below zero the least eigenvalue of the splitting matrix must lie, over one view."""

    def observe(self, frame: Frame, d_splats: Tensor) -> None:
        _add_splitting_matrices(self.context, frame, d_splats)
        super().observe(frame, d_splats)

    def _priorities(self, views: Tensor) -> Tensor:
        gains, self._directions = _take_best_splits(self.context)
        return super()._priorities(views) * (gains > self.min_gain * views)

    def _grow(self, step: Step, rows: Tensor, small: Tensor, staying: Tensor) -> None:
        gaussians = self.table.gaussians
        log_scales, logits = gaussians.log_scales, gaussians.opacity_logits
        axes = factored(take_rows(gaussians, rows)).factors
        directions = normalize((axes * self._directions[rows, None]).sum(dim=2), dim=1)
        draws = normal(self.random_key(step, "children"), self.table.ids[rows], 3)
        lengths = (draws * log_scales[rows].exp()).norm(dim=1).masked_fill_(small, step.means_lr)
        log_scales[rows[~small]] -= math.log(self.split_shrink)
        logits[rows] = (logits[rows].sigmoid() / 2).logit(1e-5)
        kept = staying.index_fill_(0, rows, False).nonzero()[:, 0]
        shifts = directions * lengths[:, None]
        self.rebuild(kept, rows.repeat(2), torch.cat([shifts, -shifts]))


def _add_splitting_matrices(context: Context, frame: Frame, d_splats: Tensor) -> None:
    totals, means = (
        context.table.buffer("splitting", SPLITTING_WIDTH),
        context.table.gaussians.means,
    )
    raster, visible = RasterSettings(frame.camera, 0, 0), Projected(frame.rows, frame.splats)
    context.setup.kernels.splitting_add(means, raster, visible, d_splats, totals)


def _take_best_splits(context: Context) -> tuple[Tensor, Tensor]:
    """Each row's gain, summed over views, and a unit direction in its own scaled axes."""
    totals = context.table.buffer("splitting", SPLITTING_WIDTH)
    factors = factored(context.table.gaussians).factors
    pairs = context.setup.kernels.least_eigenpairs(packed(factors.mT @ unpacked(totals) @ factors))
    totals.zero_()
    return pairs[:, 0].neg().clamp_(min=0), pairs[:, 1:]
