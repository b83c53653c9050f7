"""Split the Gaussians with the largest absolute gradients, and prune the transparent ones.

This is the control of the original 3DGS with AbsGS's absolute gradients, changed in four ways.
Candidates are drawn by the square of their summed absgrad until a count is met, so there is no
threshold to tune. Every split is along the longest axis. Those with the least absgrad make room for
more splits. And regularizers/opacity.py replaces opacity resets.
"""

import torch
from torch import Tensor

from impasto.core.arrays.splats import ABSGRAD
from impasto.core.config import Beta, Fraction
from impasto.core.files.schema import NonNegative, Positive
from impasto.core.random import uniform
from impasto.ops.reference.projection import rotation_matrices
from impasto.splat.render.renderer import Frame
from impasto.splat.strategies.base import Step, Strategy, shared_opacity

_USE = "recent_absgrad"


class ClassicStrategy(Strategy):
    """Splits the Gaussians with the most absgrad, until a count is met."""

    name = "classic"
    needs = frozenset({"absgrad", "cap", "still"})
    implies = {"splat.regularizers": {"opacity": {}, "mcmc": None}}

    prune_opacity: Fraction = 0.01
    """Fainter Gaussians are removed."""

    prune_share: Beta = 0.05
    """Each refinement also removes this share, by least absgrad, except after `--init`."""

    split_shift: NonNegative = 0.9
    """How far each half moves, in the parent's scale along its longest axis."""

    split_length: Positive = 0.55
    """Each half's scale along that axis, as a fraction of the parent's."""

    split_width: Positive = 0.85
    """The same along the other axes."""

    def observe(self, frame: Frame, d_splats: Tensor) -> None:
        # Gradients by pixel shrink as images grow; the longer side makes all sizes count alike.
        absgrad = torch.hypot(*d_splats[:, ABSGRAD].unbind(1))
        side = max(frame.camera.width, frame.camera.height)
        self.table.buffer("absgrad").index_add_(0, frame.rows, absgrad, alpha=side)

    def refine(self, step: Step) -> None:
        alive = self._alive().index_fill_(0, self._least_used(step), False)
        (weights, directions), room = self._proposals(), self.room(step, alive)
        parents = self._draw_parents(step, torch.where(alive, weights, 0), room)
        shifts = self._halve(parents, directions[parents])
        alive[parents] = False
        self.rebuild(alive.nonzero()[:, 0], parents.repeat(2), torch.cat([shifts, -shifts]))

    def _least_used(self, step: Step) -> Tensor:
        """With many photos, not every row is seen between two refinements. So its absgrad is
        remembered for about an epoch, and by its offspring too."""
        context, table = self.context, self.table
        if not self.prune_share or context.model.initial.trained:
            return table.ids[:0]
        photos, use = len(step.views.cameras), table.buffer("absgrad").clone()
        if _USE in table.attributes:
            memory = max(0.0, 1 - context.model.config.refine.every / (2 * photos))
            use.add_(table.attributes[_USE], alpha=memory)
        table.attributes[_USE] = use
        if step.number * context.setup.config.batch_size < photos:
            return table.ids[:0]
        return self.top(1 / (use + 1e-20), int(self.prune_share * table.total))

    def _proposals(self) -> tuple[Tensor, Tensor]:
        """Each row's weight in the draw, and a unit direction in its own scaled axes."""
        return self._take_absgrad().square(), longest_axes(self.table.gaussians.log_scales)

    def _rotations(self, rows: Tensor) -> Tensor:
        return rotation_matrices(self.table.gaussians.quats[rows])

    def _alive(self) -> Tensor:
        return self._opacities() > self.prune_opacity

    def _opacities(self) -> Tensor:
        return torch.sigmoid(self.table.gaussians.opacity_logits)

    def _take_absgrad(self) -> Tensor:
        absgrad = self.table.buffer("absgrad").clone()
        self.table.buffer("absgrad").zero_()
        return absgrad

    def _draw_parents(self, step: Step, weights: Tensor, count: int) -> Tensor:
        """Without replacement: those whose exponential clocks, run at their weights, ring first."""
        clocks = -uniform(self.random_key(step, "split"), self.table.ids, 1)[:, 0].log()
        return self.top(weights / clocks, count)

    def _halve(self, parents: Tensor, directions: Tensor) -> Tensor:
        """Give the parents their halves' scales and opacity, and return each one's shift."""
        _, log_scales, _, opacity_logits, _ = self.table.gaussians
        scales, opacities = log_scales[parents].exp(), opacity_logits[parents].sigmoid()
        log_scales[parents] += self._shrinkage(directions).log()
        # The halves overlap only in part.
        opacity_logits[parents] = ((opacities + shared_opacity(opacities, 2)) / 2).logit(1e-4)
        axes = self._rotations(parents) * (scales * directions)[:, None]
        return self.split_shift * torch.sum(axes, dim=2)

    def _shrinkage(self, directions: Tensor) -> Tensor:
        return self.split_width + (self.split_length - self.split_width) * directions.square()


def longest_axes(log_scales: Tensor) -> Tensor:
    return torch.zeros_like(log_scales).scatter_(1, log_scales.argmax(dim=1, keepdim=True), 1)
