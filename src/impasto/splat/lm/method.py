"""Adam while the scene grows, and then Levenberg-Marquardt at a fixed count.

A step is one pass over one view, which costs about what a step of Adam does. So the loop serves
frames and stops as promptly as ever, though an iteration takes hundreds of steps.
"""

import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import l1_loss

from impasto.core.camera import spread_indices
from impasto.core.gaussians import Gaussians, sh_degree_of
from impasto.core.protocols import Scene, State, ViewSource
from impasto.core.system.readback import Readback
from impasto.core.view import psnr_of
from impasto.splat.config import LmConfig
from impasto.splat.lm.iteration import Damping, iterate
from impasto.splat.lm.objective import Cost, Objective
from impasto.splat.lm.problem import CorrectedView, Problem
from impasto.splat.lm.vectors import parted
from impasto.splat.losses.photometric import PhotometricLoss
from impasto.splat.sampling import Target
from impasto.splat.size_limits import size_limits
from impasto.splat.trainer import Trainer

_TRIAL_PHOTOS = 2
_SPARE_TIME = 1.1  # times the seconds that passes have taken


class LmMethod:
    def __init__(
        self, trainer: Trainer[Gaussians], config: LmConfig, saved: State | None = None
    ) -> None:
        self._trainer, self._model, self._config = trainer, trainer.model, config
        self._damping, self._iterations = Damping(config.first_damping), 0
        self._accepted = 0  # of those iterations
        self._passes = 0  # of the iteration in hand, which has changed nothing yet
        if saved is not None:
            values = saved.values["lm"]
            self._damping, self._iterations = Damping(*values["damping"]), values["iterations"]
            self._accepted, self._passes = values["accepted"], values["passes"]
        self._work: Iterator[None] | None = None
        self._figures = {"loss": 0.0, "psnr": 0.0}
        self._readback = Readback()
        self._deadline: float | None = None
        self._timed, self._seconds = 0, 0.0  # passes, and what they took

    def state(self) -> State:
        state = self._trainer.state()
        counts = {"iterations": self._iterations, "accepted": self._accepted}
        values = {"damping": self._damping, **counts, "passes": self._passes}
        return replace(state, values={**state.values, "lm": values})

    def finish(self, views: ViewSource) -> None:
        self._trainer.finish(views)

    def notices(self) -> list[str]:
        if self._accepted:
            return []
        return [
            "Levenberg-Marquardt accepted no step, so it changed nothing. Give it a longer run, "
            "or leave out --optimizer lm."
        ]

    def scene(self) -> Scene:
        return self._trainer.scene()

    def step(self, views: ViewSource, progress: float, deadline: float | None) -> dict[str, float]:
        share = 0.0 if self._model.initial.trained else self._config.adam_share
        if progress < share:
            return self._trainer.step(views, progress / share, deadline)
        self._deadline, owed = deadline, 1
        if self._work is None:
            self._work = self._iterate(views)
            # A run of fixed steps resumes to the same bytes by doing its lost passes again.
            lost, self._passes = self._passes * (deadline is None), 0
            self._trainer.steps, owed = self._trainer.steps - lost, owed + lost
        for _ in range(owed):
            began = time.monotonic()
            self._trainer.steps, self._passes = self._trainer.steps + 1, self._passes + 1
            next(self._work)
            self._timed, self._seconds = self._timed + 1, self._seconds + time.monotonic() - began
        return {**self._figures, "gaussians": len(self._model.table)}

    def _passes_left(self) -> float:
        if self._deadline is None:
            steps = self._trainer.setup.config.steps
            assert steps is not None
            return steps - self._trainer.steps
        return (self._deadline - time.monotonic()) * self._timed / (_SPARE_TIME * self._seconds)

    def _iterate(self, views: ViewSource) -> Iterator[None]:
        config, model, seed = self._config, self._model, self._trainer.setup.config.seed
        model.table.buffers.clear()  # Adam's memory is free for the solver
        if size_limits(model.table) is None:
            model.update_constraints(views.cameras)
        gaussians, limits = model.table.gaussians, size_limits(model.table)
        problem = Problem(
            model.renderer,
            gaussians,
            partial(self._view, views),
            Objective(config.huber_delta, config.ssim_weight),
            1_000_000 * config.cache_mb,
            self._report,
        )

        def constrain(vector: Tensor) -> None:
            if limits is not None:
                parted(vector, gaussians).log_scales.clamp_(max=limits)

        if self._deadline is not None:  # so that the first iteration, too, can be fitted to it
            yield from problem.linearised(spread_indices(len(views.cameras), _TRIAL_PHOTOS))
        while True:
            random = np.random.default_rng([seed, self._iterations, 3])
            photos = random.permutation(len(views.cameras)).tolist()
            found, gain = yield from iterate(
                problem, photos, config, self._damping.damping, constrain, self._passes_left
            )
            if found is not None:
                for array, better in zip(gaussians, parted(found, gaussians), strict=True):
                    array.copy_(better)
                self._accepted += 1
            self._damping = self._damping.after(gain, config.damping_range)
            self._iterations, self._passes, found = self._iterations + 1, 0, None
            yield

    def _view(self, views: ViewSource, photo: int) -> CorrectedView:
        """Each photo keeps one background through an iteration."""
        view, turn = views.view(photo), self._iterations * len(views.cameras) + photo
        background = self._trainer.sampler.background(view, turn)
        target = Target(photo, view, view.camera, background, 1.0)
        raster, target = self._trainer.corrected(target, sh_degree_of(self._model.table.gaussians))
        return CorrectedView(raster, target.view, background)

    def _report(self, image: Tensor, target: Tensor, misfit: Cost) -> None:
        (photometric,) = self._trainer.parts.losses
        assert isinstance(photometric, PhotometricLoss)
        figures = photometric_figures(image, target, misfit, photometric.ssim_weight)
        loss, error = self._readback.swap(figures)
        self._figures = {"loss": photometric.weight * loss, "psnr": psnr_of(error)}


def photometric_figures(image: Tensor, target: Tensor, misfit: Cost, weight: float) -> Tensor:
    """Adam's loss and the mean squared error, so that the log is one curve."""
    dissimilarity, error = misfit.figures.unbind()
    return torch.stack([(1 - weight) * l1_loss(image, target) + weight * dissimilarity, error])
