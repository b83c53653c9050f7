"""Trains Gaussians in space and time: a slice before `project`, and its gradient after."""

from __future__ import annotations

import math
from dataclasses import asdict, replace

import numpy as np
import torch
from torch import Tensor

from impasto.core.gaussians import FactoredGaussians, MovingGaussians
from impasto.core.protocols import State, ViewSource
from impasto.ops.setup import Setup
from impasto.splat.config import Recipe
from impasto.splat.dynamic import priors
from impasto.splat.dynamic.scene import RotorScene
from impasto.splat.dynamic.spawning import Spawner
from impasto.splat.dynamic.strategy import DynamicStrategy
from impasto.splat.dynamic.timeline import Timeline
from impasto.splat.optimizer import SparseGradients
from impasto.splat.render.renderer import Renderer
from impasto.splat.strategies.floaters import MOST_OPACITY
from impasto.splat.table import GaussianTable
from impasto.splat.trainer import Descent, InitialStats, Pass, restored

REFINE_EVERY = 200  # views; a short-lived Gaussian shows in few of them
VELOCITY_RATE, MOST_TURN = 0.4, 1.0  # in rates of the mean, and of turns in space
BIRTH_PHOTOS = 8  # that each refinement looks at
NEWBORN_LIFE = 1.5  # times the shortest
_LOCAL_VELOCITIES = "local_velocities"


class DynamicMethod(Descent[MovingGaussians]):
    def __init__(
        self,
        table: GaussianTable[MovingGaussians],
        beginning: InitialStats,
        timeline: Timeline,
        setup: Setup,
        step: int = 0,
        corrections: dict[str, Tensor] | None = None,
    ) -> None:
        recipe = replace(
            Recipe.for_trained() if beginning.trained else Recipe(), refine_every=REFINE_EVERY
        )
        density = DynamicStrategy(
            table, setup.options.seed, beginning.depth, setup.kernels, timeline
        )
        self._timeline, self._moving_density = timeline, density
        self._velocities: dict[float, Tensor] = {}  # of this step's slices, by their time
        super().__init__(table, beginning, setup, recipe, density, step, corrections)

    @classmethod
    def from_state(cls, state: State, setup: Setup) -> DynamicMethod:
        table, beginning, corrections = restored(state, MovingGaussians, setup.device)
        fields = state.values["timeline"]
        timeline = Timeline(**{**fields, "time_range": tuple(fields["time_range"])})
        return cls(table, beginning, timeline, setup, state.values["step"], corrections)

    def state(self) -> State:
        state = super().state()
        return replace(state, values={**state.values, "timeline": asdict(self._timeline)})

    def scene(self) -> RotorScene:
        renderer = Renderer(
            self._kernels, self._frame.near, self.beginning.antialiased, self._group
        )
        return RotorScene(self._table.gaussians, self._timeline, renderer, np.array(self._frame.up))

    def _at(
        self, gaussians: MovingGaussians, time: float
    ) -> tuple[FactoredGaussians, Tensor | None]:
        now, self._velocities[time], alive = self._kernels.slice(
            gaussians, self._timeline.length_at(time)
        )
        return now, alive

    def _backward(self, view: Pass, *, pose: bool) -> tuple[MovingGaussians, Tensor | None]:
        kernels, moving, rows = self._kernels, self._table.gaussians, view.rows
        time, drawn = view.raster.camera.time, FactoredGaussians._make(view.drawn)
        d_slice, d_pose = kernels.project_backward(
            drawn, view.raster, rows, view.d_splats, pose=pose
        )
        d_velocities = priors.consistency_gradient(
            self._velocities[time].index_select(0, rows),
            self._table.attributes[_LOCAL_VELOCITIES].index_select(0, rows),
            view.visible,
        )
        gradients = kernels.slice_backward(
            moving, self._timeline.length_at(time), rows, d_slice, d_velocities
        )
        logits = moving.opacity_logits.index_select(0, rows)
        gradients.opacity_logits.add_(priors.entropy_gradient(logits, view.visible))
        return gradients, d_pose

    def _follow(
        self, update: SparseGradients[MovingGaussians], progress: float, sh_degree: int
    ) -> None:
        """A turn into time moves a Gaussian by the angle times its life. At one rate for all, the
        lasting ones would shake, so each is turned only as far as moves it like its mean."""
        moving, rows, optimizer = self._table.gaussians, update.rows, self._optimiser
        before = moving.rotors.index_select(0, rows)
        super()._follow(update, progress, sh_degree)
        after = moving.rotors.index_select(0, rows)
        lives = (
            moving.log_scales[:, 3].index_select(0, rows).exp_().clamp_(max=self._timeline.span / 2)
        )
        reach = VELOCITY_RATE * optimizer.mean_rate(progress) / optimizer.turn_rate(progress)
        shares = lives.reciprocal_().mul_(reach).clamp_(max=MOST_TURN)
        after[:, 4:] = torch.lerp(before[:, 4:], after[:, 4:], shares[:, None])
        moving.rotors.index_copy_(0, rows, after)
        shortest = math.log(self._timeline.shortest_life)
        self._table.gaussians.log_scales[:, 3].clamp_(min=shortest)
        self._velocities.clear()

    def _survey(self, views: ViewSource) -> None:
        super()._survey(views)
        local = priors.local_velocities(self._kernels, self._table.gaussians)
        self._table.attributes[_LOCAL_VELOCITIES] = local

    def _truly_faint(self, rows: Tensor) -> Tensor:
        """A solid Gaussian is faint too, while it fades in or out."""
        return rows[self._table.gaussians.opacity_logits[rows].sigmoid() < MOST_OPACITY]

    def _surveys_later(self, progress: float) -> bool:
        return self._recipe.refine_from <= progress < self._recipe.refine_until

    def _refine(self, views: ViewSource, target: int) -> None:
        """Births come first, and take at most half of the room."""
        random = np.random.default_rng([self._options.seed, self.steps, 4])
        births, scene = Spawner(views, self.beginning.depth, self._plan.background), self.scene()
        photos = random.permutation(len(views.cameras))[:BIRTH_PHOTOS].tolist()
        life = NEWBORN_LIFE * self._timeline.shortest_life
        found = births.missing_from(scene, photos, life, self._options.seed, self.steps)
        room = self._moving_density.room(target, self._recipe.most_growth) // 2
        own = slice(self._group.rank, room, self._group.size)  # every rank finds the same
        born = MovingGaussians._make(array[own] for array in found)
        super()._refine(views, target - self._group.total(len(born.means)))
        self._table.append(born)
        self._survey(views)
