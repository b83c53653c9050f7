"""3DGS as Markov chain Monte Carlo (Kheradmand et al., 2024).

Faint Gaussians wander, penalties on opacity and scale make useless ones die, and dead and new rows
become copies of live ones, shrunk so that the picture does not change.
"""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from impasto.core.config import OpenFraction
from impasto.core.files.schema import NonNegative
from impasto.core.random import normal, uniform
from impasto.ops.reference.projection import rotation_matrices
from impasto.splat.strategies.base import Step, Strategy, shared_opacity

NOISY_BELOW_LOGIT = -2.0  # at an opacity of 0.12, the noise has faded to 1e-5 of its full size
MOST_COPIES = 51


def copy_shrinkage(opacities: Tensor, copies: Tensor) -> Tensor:
    """The factor on each copy's scale that keeps the integral of opacity along a line."""
    shared = shared_opacity(opacities.double(), copies.double())
    term, total = -torch.ones_like(shared), torch.zeros_like(shared)
    for k in range(1, int(copies.max()) + 1 if len(copies) else 1):
        term *= -shared * (copies - k + 1) / k  # (−1)^(k−1) · binomial(copies, k) · shared^k
        total += term / math.sqrt(k)
    return (opacities / total).to(opacities.dtype)


class McmcStrategy(Strategy):
    """Moves faint Gaussians to where solid ones are, and shakes them with noise."""

    name = "mcmc"
    # Rough tiles would hide its faint Gaussians, which must stay in view to be revived.
    implies = {"splat.regularizers": {"opacity": None, "mcmc": {}}, "splat.schedule.rough_until": 0}

    min_opacity: OpenFraction = 0.005
    """Fainter Gaussians are moved."""

    noise_lr: NonNegative = 5e5
    """The noise, as a multiple of the learning rate of positions."""

    def after_step(self, step: Step) -> None:
        gaussians = self.table.gaussians
        rows = torch.arange(len(self.table), device=gaussians.means.device)
        if rows.is_cpu:  # on a GPU, waiting for the shorter list costs more than it saves
            rows = rows[gaussians.opacity_logits < NOISY_BELOW_LOGIT]
        gate = torch.sigmoid(100 * (self.min_opacity - gaussians.opacity_logits[rows].sigmoid()))
        variances = (gaussians.log_scales[rows].exp() / self.context.depth).square()
        rotations = rotation_matrices(gaussians.quats[rows])
        # Σ·η = R·diag(s²)·(Rᵀη), and Rᵀη is as normal as η.
        along = variances * normal(self.random_key(step, "noise"), self.table.ids[rows], 3)
        steps = (rotations * along[:, None]).sum(dim=2)
        gaussians.means.index_add_(
            0, rows, steps * gate[:, None], alpha=self.noise_lr * step.means_lr
        )

    def refine(self, step: Step) -> None:
        _, log_scales, _, opacity_logits, _ = self.table.gaussians
        opacities = opacity_logits.sigmoid()
        alive = opacities > self.min_opacity
        copies = self._draw_copies(step, opacities * alive, self.room(step, alive))
        copies = (copies + alive).clamp(max=MOST_COPIES)

        drawn = (copies > 1).nonzero()[:, 0]
        before = opacities[drawn].clamp(max=1 - 1e-4)
        log_scales[drawn] += copy_shrinkage(before, copies[drawn]).log()[:, None]
        opacity_logits[drawn] = (
            shared_opacity(before, copies[drawn]).clamp(min=self.min_opacity).logit()
        )
        sources = torch.repeat_interleave(copies)
        self.reindex_sorted(sources, copies[sources] > 1)

    def _draw_copies(self, step: Step, weights: Tensor, count: int) -> Tensor:
        """How often each row comes up in `count` draws, with replacement, by weight."""
        group, totals = self.table.group, pad(weights.double(), (1, 0)).cumsum(0)
        first_id = int(group.max(torch.tensor(self.table.next_id)))
        new_ids = first_id + torch.arange(count, device=weights.device)
        # Every rank makes the same draws, and keeps those that fall in its own stretch.
        ends = pad(group.all_gather(totals[-1]), (1, 0)).cumsum(0)
        draws = uniform(self.random_key(step, "copies"), new_ids, 1)[:, 0] * ends[-1:]
        if group.size > 1:
            own = draws[(draws > ends[group.rank]) & (draws <= ends[group.rank + 1])]
            draws = (own - ends[group.rank]).clamp(max=totals[-1])
        return torch.bincount(torch.searchsorted(totals[1:], draws), minlength=len(weights))
