"""Trains the whole model, and then each level of it in turn, from the largest down.

Finished levels never change, so small sizes cost the whole model nothing but time.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from torch import Tensor

from impasto.core.gaussians import Gaussians, sh_degree_of, take_rows
from impasto.core.protocols import State, ViewSource
from impasto.ops.setup import Setup
from impasto.splat.config import Recipe
from impasto.splat.elastic.model import FLOORS, at_size, first_rows, level_size
from impasto.splat.elastic.scene import ElasticScene
from impasto.splat.method import SplatMethod
from impasto.splat.optimizer import SparseAdam
from impasto.splat.pruning.importance import ImportanceEstimator
from impasto.splat.scene import SplatScene
from impasto.splat.size_limits import enforce_size_limits, set_size_limits
from impasto.splat.table import IDS, GaussianTable

WHOLE_SHARE = 0.55  # of the run; a model from --init needs none of it
AT_THE_FLOOR = 0.75  # of a level's steps; the others are at any size that it serves
RECIPE = Recipe(
    mean_rate=4e-4, final_mean_rate=0.03, final_other_rates=0.1, cooling=0.2, betas=(0.9, 0.99)
)
BOLDNESS, BOLDNESS_POWER = 0.3, -0.35  # times those rates, and the power of the floor in that
SPARE_FADING = 2.0  # of the opacity logit of rows past the floor, whose work the others take on
RANKING_SIDE = 256  # pixels; on a slow machine, full views would leave a level no time to train
_PREFIX = "elastic."


class _Training(NamedTuple):
    """Of the last level."""

    table: GaussianTable[Gaussians]
    optimizer: SparseAdam[Gaussians]
    floor: int  # the fewest rows that it serves


class ElasticMethod:
    def __init__(self, whole: SplatMethod, setup: Setup) -> None:
        self._whole, self._setup = whole, setup
        self._levels: list[Gaussians] = []
        self._training: _Training | None = None

    @classmethod
    def from_state(cls, state: State, setup: Setup) -> ElasticMethod:
        def under(prefix: str) -> dict[str, Tensor]:
            found = (name for name in state.tensors if name.startswith(prefix))
            return {n.removeprefix(prefix): state.tensors[n].to(setup.device) for n in found}

        others = {name: a for name, a in state.tensors.items() if not name.startswith(_PREFIX)}
        method = cls(SplatMethod.from_state(replace(state, tensors=others), setup), setup)
        while arrays := under(f"{_PREFIX}{len(method._levels) + 1}."):
            method._levels.append(Gaussians._make(arrays[name] for name in Gaussians._fields))
            if IDS in arrays:
                method._training = method._begin(
                    GaussianTable.from_tensors(arrays, len(arrays[IDS]))
                )
        return method

    def state(self) -> State:
        state = self._whole.state()
        for number, level in enumerate(self._levels, start=1):
            training = self._training if number == len(self._levels) else None
            arrays = level._asdict() if training is None else training.table.tensors()
            for name, array in arrays.items():
                state.tensors[f"{_PREFIX}{number}.{name}"] = array
        return state

    def scene(self) -> SplatScene:
        return ElasticScene(**vars(self._whole.scene()), levels=tuple(self._levels))

    def step(self, views: ViewSource, progress: float, deadline: float | None) -> dict[str, float]:
        share = 0.0 if self._whole.beginning.trained else WHOLE_SHARE
        if progress < share:
            return self._whole.step(views, progress / share, deadline)
        number, within = divmod(len(FLOORS) * (progress - share) / (1 - share), 1)
        while len(self._levels) <= min(number, len(FLOORS) - 1):
            self._add_level(views)
        return self._train_level(views, within)

    def _add_level(self, views: ViewSource) -> None:
        """The selector learns from the level above as that was trained, not from the whole."""
        scene = self._whole.scene()
        size = level_size(len(scene.model.means), len(self._levels))
        above = at_size(scene.model, self._levels, size)
        estimator = ImportanceEstimator(
            scene.kernels, views.cameras, scene.near, scene.antialiased, side=RANKING_SIDE
        )
        ranking = estimator.pruning_scores(above).argsort(descending=True, stable=True)
        table = GaussianTable.of(take_rows(above, ranking))
        self._levels.append(table.gaussians)
        self._training = self._begin(table)
        table.gaussians.opacity_logits[self._training.floor :] -= SPARE_FADING

    def _begin(self, table: GaussianTable[Gaussians]) -> _Training:
        setup, number, depth = self._setup, len(self._levels), self._whole.beginning.depth
        recipe = RECIPE.bolder(BOLDNESS * FLOORS[number - 1] ** BOLDNESS_POWER)
        optimizer = SparseAdam(setup.kernels, table, recipe, depth, setup.options.batch_size)
        return _Training(table, optimizer, level_size(len(self._whole.scene().model.means), number))

    def _train_level(self, views: ViewSource, progress: float) -> dict[str, float]:
        assert self._training is not None
        whole, options, (table, optimizer, floor) = self._whole, self._setup.options, self._training
        if not table.buffers or whole.steps % RECIPE.refine_every == 0:
            near, depth = self._setup.frame.near, whole.beginning.depth
            set_size_limits(table, views.cameras, near, depth, shrink=False)
        chance = np.random.default_rng([options.seed, whole.steps, 2]).random() - AT_THE_FLOOR
        spare = np.clip(2 * chance / (1 - AT_THE_FLOOR), 0, 1)  # the last rows need steps too
        count = floor + round((len(table) - floor) * spare)
        update, figures = whole.gradients_of(first_rows(table.gaussians, count), views)
        optimizer.step(update, progress, sh_degree_of(table.gaussians))
        enforce_size_limits(table)
        return figures
