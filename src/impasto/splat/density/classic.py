"""Split the Gaussians that the images pull at hardest, and prune the transparent ones.

This is the control of the original 3DGS with AbsGS's absolute gradients, changed in three ways.
Candidates are drawn by the square of their summed pull until a count is met, so there is no
threshold to tune. Every split is along the longest axis. And a small steady penalty replaces
opacity resets, from which a short run has no time to recover.
"""

import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.random import random_key, uniform
from impasto.core.splats import ABSGRAD, OPACITY, Projected
from impasto.ops.reference.projection import rotation_matrices
from impasto.splat.density.control import DensityControl, room_to_grow, shared_opacity

DEAD_OPACITY = 0.01
OPACITY_PENALTY = 0.002  # on the mean opacity

# Each half's place and scales, as fractions of the parent's scale along that axis.
SPLIT_SHIFT = 0.9
SPLIT_LENGTH = 0.55
SPLIT_WIDTH = 0.85


class ClassicDensity(DensityControl):
    reads_absgrad = True

    def observe(self, camera: Camera, visible: Projected, d_splats: Tensor) -> None:
        # Gradients by pixel shrink as images grow; the longer side makes all sizes count alike.
        pull = torch.hypot(*d_splats[:, ABSGRAD].unbind(1)).mul_(max(camera.width, camera.height))
        self.table.tally("pull").index_add_(0, visible.rows, pull)
        d_splats[:, OPACITY] += OPACITY_PENALTY / max(1, len(self.table))

    def refine(self, step: int, target: int, most_growth: float) -> None:
        alive = self.table.gaussians.opacity_logits.sigmoid() > DEAD_OPACITY
        parents = self._draw_parents(step, alive, room_to_grow(alive, target, most_growth))
        shifts = self._halve(parents)
        alive[parents] = False
        sources = torch.cat([alive.nonzero()[:, 0], parents, parents])
        new = torch.arange(len(sources), device=sources.device) >= len(sources) - 2 * len(parents)
        self.regroup(sources, new, torch.cat([shifts, -shifts]))

    def _draw_parents(self, step: int, alive: Tensor, count: int) -> Tensor:
        """Without replacement: those whose exponential clocks, run at their weights, ring first."""
        pull = self.table.tally("pull")
        weights = torch.where(alive, pull.square(), 0)
        pull.zero_()
        clocks = -uniform(random_key(self.seed, step, "split"), self.table.ids, 1)[:, 0].log()
        return (weights / clocks).topk(min(count, int((weights > 0).sum()))).indices

    def _halve(self, parents: Tensor) -> Tensor:
        """Give the parents their halves' scales and opacity, and return each one's shift."""
        _, log_scales, quats, opacity_logits, _ = self.table.gaussians
        scales, opacities = log_scales[parents].exp(), opacity_logits[parents].sigmoid()
        longest = torch.nn.functional.one_hot(scales.argmax(dim=1), 3).bool()
        log_scales[parents] += torch.where(longest, SPLIT_LENGTH, SPLIT_WIDTH).log()
        # The halves overlap only in part.
        opacity_logits[parents] = ((opacities + shared_opacity(opacities, 2)) / 2).logit(1e-4)
        axes = (rotation_matrices(quats[parents]) * (scales * longest)[:, None]).sum(dim=2)
        return SPLIT_SHIFT * axes
