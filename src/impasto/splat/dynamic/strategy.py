"""Density control in space and time.

Where a view pulls all of a splat's pixels the same way, it is in the wrong place for that moment,
and is split in time. Where its pixels disagree, it is split in space.
"""

import math

import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.gaussians import MovingGaussians
from impasto.core.splats import CENTRE, Projected
from impasto.ops.interfaces import Kernels
from impasto.ops.reference.slicing import rotor_matrices
from impasto.splat.dynamic.timeline import Timeline
from impasto.splat.strategies.classic import SplitStrategy, longest_axes
from impasto.splat.table import GaussianTable

COHERENT = 0.6  # the pull on a whole splat, over the summed pulls on its pixels
LONGEST_SPLIT = 0.4  # of the span; a longer life is cut to this before it is halved


class DynamicStrategy(SplitStrategy[MovingGaussians]):
    def __init__(
        self,
        table: GaussianTable[MovingGaussians],
        seed: int,
        depth: float,
        kernels: Kernels,
        timeline: Timeline,
    ) -> None:
        super().__init__(table, seed, depth, kernels)
        self._span, self._shortest_life = timeline.span, timeline.shortest_life

    def observe(self, camera: Camera, visible: Projected, d_splats: Tensor) -> None:
        drift = torch.hypot(*d_splats[:, CENTRE].unbind(1)).mul_(max(camera.width, camera.height))
        self.table.buffer("drift").index_add_(0, visible.rows, drift)
        super().observe(camera, visible, d_splats)

    def _opacities(self) -> Tensor:
        """At the best moment within the span."""
        means, log_scales, *_ = self.table.gaussians
        outside = (means[:, 3] - means[:, 3].clamp(0, self._span)) / log_scales[:, 3].exp()
        return super()._opacities() * torch.exp(-outside.square() / 2)

    def _proposals(self) -> tuple[Tensor, Tensor]:
        log_scales, drift = self.table.gaussians.log_scales, self.table.buffer("drift")
        pull = self._take_pull()
        long_enough = log_scales[:, 3] > math.log(2 * self._shortest_life)
        in_time = ((drift > COHERENT * pull) & long_enough)[:, None]
        drift.zero_()
        return pull.square(), torch.cat([longest_axes(log_scales[:, :3]) * ~in_time, in_time], 1)

    def _rotations(self, rows: Tensor) -> Tensor:
        return rotor_matrices(self.table.gaussians.rotors[rows])

    def _halve(self, parents: Tensor, directions: Tensor) -> Tensor:
        log_scales, longest = self.table.gaussians.log_scales, math.log(LONGEST_SPLIT * self._span)
        lives = log_scales[parents, 3]
        log_scales[parents, 3] = torch.where(directions[:, 3] > 0, lives.clamp(max=longest), lives)
        return super()._halve(parents, directions)

    def _shrinkage(self, directions: Tensor) -> Tensor:
        """A split in time leaves the shape alone, and one in space the life."""
        of_time = torch.arange(4, device=directions.device) == 3
        return torch.where(of_time == (directions[:, 3:] > 0), super()._shrinkage(directions), 1)
