"""What a strategy is, and the operations that strategies are made of."""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from impasto.core.protocols import ViewSource
from impasto.core.random import normal, random_key
from impasto.ops.reference.projection import rotation_matrices
from impasto.splat.morton import morton_order
from impasto.splat.part import Part
from impasto.splat.render.renderer import Frame
from impasto.splat.table import GaussianTable


@dataclass(frozen=True)
class Step:
    """Where the run has got to."""

    number: int  # of steps taken
    progress: float
    views: ViewSource  # on the run's device, at the exposure of the scene
    means_lr: float
    target: float  # the count that the schedule wants now, on all ranks; infinite with no cap


class Strategy(Part):
    """Its methods are called until `refine.stop`. Keep any statistic in `table.buffer`, so that it
    follows its row into checkpoints and to other workers."""

    needs: ClassVar[Set[str]] = frozenset({"still", "cap"})  # without one, `room` never ends
    implies: ClassVar[Mapping[str, Any]] = {}  # other settings that choosing it changes

    def observe(self, frame: Frame, d_splats: Tensor) -> None:
        """Read one view's gradients [V, 12], from before the regularizers."""

    def after_step(self, step: Step) -> None:
        """Change the parameters directly."""

    def refine(self, step: Step) -> None:
        """Remove and add rows, every `refine.every` views."""
        raise NotImplementedError(f"{type(self).__name__} has no `refine`")

    @property
    def table(self) -> GaussianTable[Any]:
        return self.context.table

    def room(self, step: Step, alive: Tensor | None = None) -> int:
        """How many rows all the ranks may add, once those that are not `alive` have gone."""
        group, growth = self.table.group, self.context.model.config.refine.max_growth
        rows = group.total(len(self.table))
        live = rows if alive is None else group.total(int(alive.sum()))
        return max(0, int(min(step.target, math.ceil(rows * (1 + growth)))) - live) if live else 0

    def top(self, scores: Tensor, count: int) -> Tensor:
        """This rank's rows among those with the `count` highest scores above zero."""
        return scores.topk(self.table.group.share_of_largest(scores[scores > 0], count)).indices

    def remove(self, mask: Tensor) -> None:
        self.table.reindex((~mask).nonzero()[:, 0])

    def duplicate(self, rows: Tensor) -> None:
        self.rebuild(torch.arange(len(self.table), device=rows.device), rows)

    def split(self, rows: Tensor, step: Step, shrink: float = 1.6) -> None:
        """Replace each by two samples from itself, with smaller scales."""
        kept = torch.ones_like(self.table.ids, dtype=torch.bool).index_fill_(0, rows, False)
        shifts = self.sample_children(rows, step, shrink)
        self.rebuild(kept.nonzero()[:, 0], rows.repeat(2), shifts)

    def sample_children(self, rows: Tensor, step: Step, shrink: float) -> Tensor:
        """Shrink those rows, and return shifts [2·R, 3] for two children of each."""
        _, log_scales, quats, *_ = self.table.gaussians
        draws = normal(self.random_key(step, "children"), self.table.ids[rows], 6).view(-1, 2, 3)
        along = draws.transpose(0, 1) * log_scales[rows].exp()
        log_scales[rows] -= math.log(shrink)
        return torch.sum(rotation_matrices(quats[rows]) * along[:, :, None], dim=3).reshape(-1, 3)

    def rebuild(self, kept: Tensor, parents: Tensor, shifts: Tensor | None = None) -> None:
        """Keep some rows, and add a copy of each parent, moved by its shift."""
        sources = torch.cat([kept, parents])
        new = torch.arange(len(sources), device=sources.device) >= len(kept)
        self.reindex_sorted(sources, new, shifts)

    def reindex_sorted(self, sources: Tensor, new: Tensor, shifts: Tensor | None = None) -> None:
        """As `GaussianTable.reindex`, with `shifts` added to the new means, and sorted in space."""
        means = self.table.gaussians.means[sources]
        if shifts is not None:
            means[new] += shifts
        order = morton_order(means)
        self.table.reindex(sources[order], new[order])
        torch.index_select(means, 0, order, out=self.table.gaussians.means)

    def random_key(self, step: Step, purpose: str) -> int:
        return random_key(self.context.setup.config.seed, step.number, purpose)


def shared_opacity(opacities: Tensor, copies: Tensor | int) -> Tensor:
    """The opacity at which that many copies, one behind another, look like the original."""
    return 1 - (1 - opacities) ** (1 / copies)
