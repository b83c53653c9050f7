"""Adam over the visible rows of a GaussianTable."""

import math
from collections.abc import Sequence
from typing import Generic, NamedTuple

import torch
from torch import Tensor

from impasto.core.gaussians import Learned, sh_count
from impasto.core.splats import Parameter, RasterSettings
from impasto.ops.interfaces import Kernels
from impasto.splat.config import Recipe
from impasto.splat.row_union import RowUnion
from impasto.splat.table import GaussianTable


class SparseGradients(NamedTuple, Generic[Learned]):
    rows: Tensor  # [V], increasing
    gradients: Learned  # V rows each


def mean_over_views(
    parts: Sequence[SparseGradients[Learned]], union: RowUnion | None
) -> SparseGradients[Learned]:
    """On the union of the views' rows; a view that does not see a row adds zero to it."""
    if union is None:
        (only,) = parts
        return only
    rows = union.rows()
    first = parts[0].gradients
    total = type(first)._make(a.new_zeros(len(rows), *a.shape[1:]) for a in first)
    for part in parts:
        places = torch.searchsorted(rows, part.rows)
        for sums, gradient in zip(total, part.gradients, strict=True):
            sums.index_add_(0, places, gradient, alpha=1 / len(parts))
    return SparseGradients(rows, total)


def moment_names(parameter: str) -> tuple[str, str]:
    return f"{parameter}.first", f"{parameter}.second"


class SparseAdam(Generic[Learned]):
    """With B views a step, rates grow by √B and betas are raised to the power B."""

    def __init__(
        self,
        kernels: Kernels,
        table: GaussianTable[Learned],
        recipe: Recipe,
        depth: float,
        batch_size: int,
    ) -> None:
        self._kernels = kernels
        self._table: GaussianTable[Learned] = table
        self._recipe = recipe
        self._depth = depth
        self._boost = math.sqrt(batch_size)
        self._betas = (recipe.betas[0] ** batch_size, recipe.betas[1] ** batch_size)

    def step(self, update: SparseGradients[Learned], progress: float, sh_degree: int) -> None:
        rates = self._rates(progress, sh_degree)
        for parameter, gradient, rate in zip(
            self._parameters(), update.gradients, rates, strict=True
        ):
            self._kernels.adam(parameter, update.rows, gradient, rate, self._betas)

    def step_from_splats(
        self, raster: RasterSettings, rows: Tensor, d_splats: Tensor, progress: float
    ) -> None:
        """The shortcut for a single view, which never stores the Gaussians' gradients."""
        rates = self._rates(progress, raster.sh_degree)
        self._kernels.project_backward_adam(
            self._parameters(), raster, rows, d_splats, rates, self._betas
        )

    def mean_rate(self, progress: float) -> float:
        recipe = self._recipe
        return self._decay(progress, recipe.final_mean_rate) * recipe.mean_rate * self._depth

    def turn_rate(self, progress: float) -> float:
        return self._decay(progress, self._recipe.final_other_rates) * self._recipe.quat_rate

    def _decay(self, progress: float, final: float) -> float:
        cooling = self._recipe.cooling
        warmth = min(1.0, (1 - progress) / cooling) if cooling else 1.0
        return self._boost * math.pow(final, progress) * warmth

    def _parameters(self) -> list[Parameter]:
        table = self._table
        return [
            Parameter(values, *(table.buffer(m, *values.shape[1:]) for m in moment_names(name)))
            for name, values in table.gaussians._asdict().items()
        ]

    def _rates(self, progress: float, sh_degree: int) -> Sequence[Tensor]:
        r = self._recipe
        varying = 3 * (sh_count(sh_degree) - 1)
        axes, _, turns = (array.shape[1] for array in self._table.gaussians[:3])
        others = [r.scale_rate] * axes + [r.quat_rate] * turns + [r.opacity_rate]
        others += [r.colour_rate] * 3 + [r.varying_colour_rate] * varying
        decay = self._decay(progress, r.final_other_rates)
        rates = torch.tensor([self.mean_rate(progress)] * axes + [decay * rate for rate in others])
        return rates.split_with_sizes([axes, axes, turns, 1, 3 + varying])
