"""Adam while the scene grows, and then Levenberg-Marquardt at a fixed count.

A step is one pass over one view, which costs about what a step of Adam does. So the loop serves
frames and stops as promptly as ever, though an iteration takes hundreds of steps.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import l1_loss

from impasto.core.camera import spread_indices
from impasto.core.protocols import State, ViewSource
from impasto.core.system.readback import Readback
from impasto.core.view import psnr_of
from impasto.ops.setup import Setup
from impasto.splat.config import Recipe
from impasto.splat.lm.iteration import Damping, Settings, iterate
from impasto.splat.lm.objective import Cost
from impasto.splat.lm.problem import Problem, Shot
from impasto.splat.lm.vectors import parted
from impasto.splat.method import SplatMethod
from impasto.splat.scene import SplatScene

ADAM_SHARE = 0.7  # of the run, which holds Adam's whole schedule; none after --init
SETTINGS = Settings()
_TRIAL_PHOTOS = 2
_SPARE_TIME = 1.1  # times the seconds that passes have taken


class LmMethod:
    def __init__(self, adam: SplatMethod, setup: Setup) -> None:
        self._adam, self._setup = adam, setup
        self._trust, self._iterations = Damping(SETTINGS.first_damping), 0
        self._accepted = 0  # of those iterations
        self._passes = 0  # of the iteration in hand, which has changed nothing yet
        self._work: Iterator[None] | None = None
        self._figures = {"loss": 0.0, "psnr": 0.0}
        self._readback = Readback()
        self._deadline: float | None = None
        self._timed, self._seconds = 0, 0.0  # passes, and what they took

    @classmethod
    def from_state(cls, state: State, setup: Setup) -> LmMethod:
        method, values = cls(SplatMethod.from_state(state, setup), setup), state.values["lm"]
        method._trust, method._iterations = Damping(*values["trust"]), values["iterations"]
        method._passes = values["passes"]
        method._accepted = values.get("accepted", values["iterations"])  # a run may not say
        return method

    def state(self) -> State:
        state = self._adam.state()
        counts = {"iterations": self._iterations, "accepted": self._accepted}
        values = {"trust": self._trust, **counts, "passes": self._passes}
        return replace(state, values={**state.values, "lm": values})

    def notices(self) -> list[str]:
        if self._accepted:
            return []
        return [
            "Levenberg-Marquardt accepted no step, so it changed nothing. Give it a longer run, "
            "or leave out --optimizer lm."
        ]

    def scene(self) -> SplatScene:
        return self._adam.scene()

    def step(self, views: ViewSource, progress: float, deadline: float | None) -> dict[str, float]:
        share = 0.0 if self._adam.beginning.trained else ADAM_SHARE
        if progress < share:
            return self._adam.step(views, progress / share, deadline)
        self._deadline, owed = deadline, 1
        if self._work is None:
            self._work = self._iterate(views)
            # A run of fixed steps resumes to the same bytes by doing its lost passes again.
            lost, self._passes = self._passes * (deadline is None), 0
            self._adam.steps, owed = self._adam.steps - lost, owed + lost
        for _ in range(owed):
            began = time.monotonic()
            self._adam.steps, self._passes = self._adam.steps + 1, self._passes + 1
            next(self._work)
            self._timed, self._seconds = self._timed + 1, self._seconds + time.monotonic() - began
        return {**self._figures, "gaussians": len(self.scene().model.means)}

    def _passes_left(self) -> float:
        if self._deadline is None:
            assert self._setup.plan.steps is not None
            return self._setup.plan.steps - self._adam.steps
        return (self._deadline - time.monotonic()) * self._timed / (_SPARE_TIME * self._seconds)

    def _iterate(self, views: ViewSource) -> Iterator[None]:
        options, gaussians = self._setup.options, self.scene().model
        limits = self._adam.settle(views)
        problem = Problem(
            self._setup.kernels,
            gaussians,
            partial(self._shot, views),
            SETTINGS.objective,
            1_000_000 * options.lm_cache,
            self._report,
        )

        def constrain(vector: Tensor) -> None:
            parted(vector, gaussians).log_scales.clamp_(max=limits)

        if self._deadline is not None:  # so that the first iteration, too, can be fitted to it
            yield from problem.linearised(spread_indices(len(views.cameras), _TRIAL_PHOTOS))
        while True:
            random = np.random.default_rng([options.seed, self._iterations, 3])
            photos = random.permutation(len(views.cameras)).tolist()
            found, gain = yield from iterate(
                problem, photos, SETTINGS, self._trust.damping, constrain, self._passes_left
            )
            if found is not None:
                for array, better in zip(gaussians, parted(found, gaussians), strict=True):
                    array.copy_(better)
                self._accepted += 1
            self._trust = self._trust.after(gain, SETTINGS.damping_range)
            self._iterations, self._passes, found = self._iterations + 1, 0, None
            yield

    def _shot(self, views: ViewSource, photo: int) -> Shot:
        """Each photo keeps one background through an iteration."""
        turn = self._iterations * len(views.cameras) + photo
        return Shot(*self._adam.conditions(photo, views.view(photo), turn))

    def _report(self, image: Tensor, target: Tensor, misfit: Cost) -> None:
        loss, error = self._readback.swap(adams_figures(image, target, misfit))
        self._figures = {"loss": loss, "psnr": psnr_of(error)}


def adams_figures(image: Tensor, target: Tensor, misfit: Cost) -> Tensor:
    """Its loss and the mean squared error, so that the log is one curve."""
    (unlikeness, error), weight = misfit.figures.unbind(), Recipe.ssim_weight
    return torch.stack([(1 - weight) * l1_loss(image, target) + weight * unlikeness, error])
