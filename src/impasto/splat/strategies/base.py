"""What every kind of density control shares."""

import math
from abc import ABC, abstractmethod
from typing import Generic

import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.gaussians import Learned
from impasto.core.splats import Projected
from impasto.ops.backend import kernels_for
from impasto.ops.interfaces import Kernels
from impasto.splat.optimizer import SparseGradients
from impasto.splat.table import GaussianTable, morton_order


class Strategy(ABC, Generic[Learned]):
    """Its whole state lives in the table, so that checkpoints and `rearrange` take care of it."""

    reads_absgrad = False
    penalises_parameters = False  # if so, the optimiser cannot take its shortcut

    def __init__(
        self, table: GaussianTable[Learned], seed: int, depth: float, kernels: Kernels | None = None
    ) -> None:
        self.table: GaussianTable[Learned] = table
        self.kernels = kernels or kernels_for(table.ids.device)
        self.seed = seed
        self.depth = depth  # of a typical point from a camera that sees it: the scene's unit

    def observe(self, camera: Camera, visible: Projected, d_splats: Tensor) -> None:
        """Read one view's splat gradients, and perhaps add to them."""

    def penalise(self, update: SparseGradients[Learned]) -> None:
        """Add to the gradients that the optimiser is about to follow."""

    def after_step(self, step: int, mean_rate: float) -> None:
        """Change the parameters directly."""

    @abstractmethod
    def refine(self, step: int, target: int, most_growth: float) -> None:
        """Remove dead rows, and add rows up to `target`, or `most_growth` of the live ones."""

    def regroup(self, sources: Tensor, new: Tensor, shifts: Tensor | None = None) -> None:
        """Rearrange the table, with `shifts` added to the means, and sort it in space."""
        means = self.table.gaussians.means[sources]
        if shifts is not None:
            means[new] += shifts
        order = morton_order(means)
        self.table.reindex(sources[order], new[order])
        torch.index_select(means, 0, order, out=self.table.gaussians.means)


def room_to_grow(
    alive: Tensor, target: int, most_growth: float, group: Group = SINGLE_PROCESS
) -> int:
    """Enough to replace the dead and grow a little, but never to pass `target`, in all."""
    live, rows = group.total(int(alive.sum())), group.total(len(alive))
    return max(0, min(target, math.ceil(rows * (1 + most_growth))) - live) if live else 0


def shared_opacity(opacities: Tensor, copies: Tensor | int) -> Tensor:
    """The opacity at which that many copies, one behind another, look like the original."""
    return 1 - (1 - opacities) ** (1 / copies)
