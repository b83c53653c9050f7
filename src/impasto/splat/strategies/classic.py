"""Split the Gaussians that the images pull at hardest, and prune the transparent ones.

This is the control of the original 3DGS with AbsGS's absolute gradients, changed in three ways.
Candidates are drawn by the square of their summed pull until a count is met, so there is no
threshold to tune. Every split is along the longest axis. And a small steady penalty replaces
opacity resets, from which a short run has no time to recover.
"""

from abc import abstractmethod

import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.gaussians import Gaussians, Learned
from impasto.core.random import random_key, uniform
from impasto.core.splats import ABSGRAD, OPACITY, Projected
from impasto.ops.reference.projection import rotation_matrices
from impasto.splat.strategies.base import Strategy, room_to_grow, shared_opacity

DEAD_OPACITY = 0.01
OPACITY_PENALTY = 0.002  # on the mean opacity

# Each half's place and scales, as fractions of the parent's scale along that axis.
SPLIT_SHIFT = 0.9
SPLIT_LENGTH = 0.55
SPLIT_WIDTH = 0.85


class SplitStrategy(Strategy[Learned]):
    """Subclasses say which Gaussians to split, and along which direction."""

    reads_absgrad = True

    def observe(self, camera: Camera, visible: Projected, d_splats: Tensor) -> None:
        # Gradients by pixel shrink as images grow; the longer side makes all sizes count alike.
        pull = torch.hypot(*d_splats[:, ABSGRAD].unbind(1))
        side = max(camera.width, camera.height)
        self.table.buffer("pull").index_add_(0, visible.rows, pull, alpha=side)
        d_splats[:, OPACITY].add_(OPACITY_PENALTY / max(1, self.table.total))

    def room(self, target: int, most_growth: float) -> int:
        return room_to_grow(self._alive(), target, most_growth, self.table.group)

    def refine(self, step: int, target: int, most_growth: float) -> None:
        alive = self._alive()
        (weights, directions), room = self._proposals(), self.room(target, most_growth)
        parents = self._draw_parents(step, torch.where(alive, weights, 0), room)
        shifts = self._halve(parents, directions[parents])
        alive[parents] = False
        sources = torch.cat([alive.nonzero()[:, 0], parents, parents])
        new = torch.arange(len(sources), device=sources.device) >= len(sources) - 2 * len(parents)
        self.regroup(sources, new, torch.cat([shifts, -shifts]))

    @abstractmethod
    def _proposals(self) -> tuple[Tensor, Tensor]:
        """Each row's weight in the draw, and a unit direction in its own scaled axes."""

    @abstractmethod
    def _rotations(self, rows: Tensor) -> Tensor: ...

    def _alive(self) -> Tensor:
        return self._opacities() > DEAD_OPACITY

    def _opacities(self) -> Tensor:
        return self.table.gaussians.opacity_logits.sigmoid()

    def _take_pull(self) -> Tensor:
        pull = self.table.buffer("pull").clone()
        self.table.buffer("pull").zero_()
        return pull

    def _draw_parents(self, step: int, weights: Tensor, count: int) -> Tensor:
        """Without replacement: those whose exponential clocks, run at their weights, ring first."""
        clocks = -uniform(random_key(self.seed, step, "split"), self.table.ids, 1)[:, 0].log()
        keys = weights / clocks
        return keys.topk(self.table.group.share_of_largest(keys[weights > 0], count)).indices

    def _halve(self, parents: Tensor, directions: Tensor) -> Tensor:
        """Give the parents their halves' scales and opacity, and return each one's shift."""
        _, log_scales, _, opacity_logits, _ = self.table.gaussians
        scales, opacities = log_scales[parents].exp(), opacity_logits[parents].sigmoid()
        log_scales[parents] += self._shrinkage(directions).log()
        # The halves overlap only in part.
        opacity_logits[parents] = ((opacities + shared_opacity(opacities, 2)) / 2).logit(1e-4)
        return SPLIT_SHIFT * (self._rotations(parents) * (scales * directions)[:, None]).sum(dim=2)

    def _shrinkage(self, directions: Tensor) -> Tensor:
        return SPLIT_WIDTH + (SPLIT_LENGTH - SPLIT_WIDTH) * directions.square()


class ClassicStrategy(SplitStrategy[Gaussians]):
    def _proposals(self) -> tuple[Tensor, Tensor]:
        return self._take_pull().square(), longest_axes(self.table.gaussians.log_scales)

    def _rotations(self, rows: Tensor) -> Tensor:
        return rotation_matrices(self.table.gaussians.quats[rows])


def longest_axes(log_scales: Tensor) -> Tensor:
    return torch.zeros_like(log_scales).scatter_(1, log_scales.argmax(dim=1, keepdim=True), 1)
