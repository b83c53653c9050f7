"""Trains static Gaussians."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from torch import Tensor

from impasto.core.gaussians import Gaussians, sh_degree_of
from impasto.core.protocols import State, ViewSource
from impasto.core.splats import RasterSettings
from impasto.core.view import Colour, View
from impasto.ops.setup import Setup
from impasto.splat.config import Recipe
from impasto.splat.optimizer import SparseGradients, mean_over_views
from impasto.splat.scene import SplatScene
from impasto.splat.size_limits import size_limits
from impasto.splat.strategies import DENSITY_CONTROLS
from impasto.splat.table import GaussianTable
from impasto.splat.trainer import Descent, InitialStats, Pass, restored

__all__ = ["InitialStats", "SplatMethod"]


class SplatMethod(Descent[Gaussians]):
    def __init__(
        self,
        table: GaussianTable[Gaussians],
        beginning: InitialStats,
        setup: Setup,
        step: int = 0,
        corrections: dict[str, Tensor] | None = None,
        recipe: Recipe | None = None,
    ) -> None:
        options, recipe = setup.options, recipe or _recipe_for(beginning, setup)
        kind = DENSITY_CONTROLS[options.density]
        density = kind(table, options.seed, beginning.depth, setup.kernels)
        super().__init__(table, beginning, setup, recipe, density, step, corrections)

    @classmethod
    def from_state(cls, state: State, setup: Setup, recipe: Recipe | None = None) -> SplatMethod:
        table, beginning, corrections = restored(state, Gaussians, setup.device)
        return cls(table, beginning, setup, state.values["step"], corrections, recipe)

    def scene(self) -> SplatScene:
        settings = self._frame.near, np.array(self._frame.up), self.beginning.antialiased
        return SplatScene(self._table.gaussians, self._kernels, *settings, group=self._group)

    def gradients_of(
        self, others: Gaussians, views: ViewSource
    ) -> tuple[SparseGradients[Gaussians], dict[str, float]]:
        """Spend a step's views on other Gaussians, whole and exact, and learn nothing."""
        passes = [self._differentiate(others, views, turn, 1, False) for turn in self._turns(views)]
        parts = [SparseGradients(p.rows, self._backward(p, pose=False)[0]) for p in passes]
        self.steps += 1
        return mean_over_views(parts, self._union), self._figures(passes)(len(others.means))

    def settle(self, views: ViewSource) -> Tensor:
        """Free Adam's memory for another optimiser. Returns the largest log scales allowed."""
        self._corrections.attach(views.cameras, self.beginning.depth)
        self._table.buffers.clear()
        if size_limits(self._table) is None:
            self._survey(views)
        limits = size_limits(self._table)
        assert limits is not None
        return limits

    def conditions(
        self, photo: int, view: View, turn: int
    ) -> tuple[RasterSettings, View, Colour, Tensor | None]:
        """How a trained scene is compared with a photo: with its pose and its gains as learned."""
        exposures, gaussians = self._corrections.exposures, self._table.gaussians
        gains = None if exposures is None else exposures.gains(photo, gaussians.means)
        raster = self._raster(photo, view, sh_degree_of(gaussians))
        return raster, view, self._background(view, turn), gains

    def _at(self, gaussians: Gaussians, time: float) -> tuple[Gaussians, None]:
        return gaussians, None

    def _backward(self, view: Pass, *, pose: bool) -> tuple[Gaussians, Tensor | None]:
        drawn = Gaussians._make(view.drawn)
        return self._kernels.project_backward(
            drawn, view.raster, view.rows, view.d_splats, pose=pose
        )

    def _descend(self, passes: list[Pass], progress: float, refining: bool) -> None:
        first, penalised = passes[0], refining and self._density.penalises_parameters
        if len(passes) > 1 or penalised or self._poses_to_learn(progress) is not None:
            super()._descend(passes, progress, refining)
        else:
            self._optimiser.step_from_splats(first.raster, first.rows, first.d_splats, progress)


def _recipe_for(beginning: InitialStats, setup: Setup) -> Recipe:
    if beginning.trained:
        return Recipe.for_trained()
    recipe = Recipe.for_plan(setup.plan)
    if setup.options.density == "mcmc":  # its faint Gaussians must stay in view to be revived
        return replace(recipe, rough_until=0.0)
    return recipe
