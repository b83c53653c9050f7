"""The one strength of vignetting that a run learns, whatever its method."""

import numpy as np
import torch
from torch import Tensor

from impasto.core.config import VignettingConfig
from impasto.core.vignetting import STRONGEST, WEAKEST
from impasto.ops.reference.pipeline import adam_step

_BETAS = 0.9, 0.99


class LearnedVignetting:
    def __init__(self, config: VignettingConfig | None, saved: Tensor | None = None) -> None:
        self._config = config
        state: list[float] = [0.0] * 5 if saved is None else saved.tolist()
        self.strength = state[0]
        self._first, self._second, self._steps, self._decided = state[1:]

    def state(self) -> Tensor:
        """The strength comes first."""
        values = self.strength, self._first, self._second, self._steps, self._decided
        return torch.tensor(values, dtype=torch.float64)

    @property
    def is_learning(self) -> bool:
        return self._config is not None and not (self._decided and self.strength == 0)

    @property
    def is_strong(self) -> bool:
        """Whether it is worth taking out of the photos, or has been found so before."""
        if self._config is None or self._decided:
            return self.is_learning
        return self._config.min_strength == 0 or self.strength >= self._config.min_strength

    def step(self, gradient: float, progress: float) -> None:
        """`gradient` is by a factor of 1 + x · (ρ² − ⅓) on the render, which opposes strength."""
        if (config := self._config) is None or not self.is_learning or not np.isfinite(gradient):
            return
        self._first, self._second, change = adam_step(self._first, self._second, gradient, _BETAS)
        self._steps += 1
        change *= config.lr * config.decay**progress * (1 - _BETAS[1] ** self._steps) ** 0.5
        self.strength = float(np.clip(self.strength + change, WEAKEST, STRONGEST))
        if progress >= config.decide_at and not self._decided:
            self.keep(self.strength if self.is_strong else 0.0)

    def keep(self, strength: float) -> None:
        """Go on from this strength to the end of the run, or stop if it is 0."""
        self.strength, self._decided = strength, 1.0
