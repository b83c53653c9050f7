"""DropGaussian (Park et al., 2025), for captures with few photos.

A step leaves some Gaussians out, and makes the others more opaque. Those behind then get gradients
too, and no few can conspire to suit one photo.
"""

from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from impasto.core.arrays.splats import OPACITY


class Dropout(NamedTuple):
    kept: float  # the share of the rows
    phase: float

    @classmethod
    def drawn(cls, rate: float, seed: int, turn: int) -> Self:
        random = np.random.default_rng([seed, turn, 8])
        return cls(1 - rate * random.uniform(0.8, 1.2), random.random())

    def rows(self, means: Tensor) -> Tensor:
        """Evenly spaced, which thins every place alike, since rows are sorted in space. And a GPU
        need not count them."""
        count = int(len(means) * self.kept)
        first, last = self.phase / self.kept, (self.phase + count - 1) / self.kept
        return torch.linspace(first, last, count, dtype=torch.float64, device=means.device).long()

    def compensate(self, splats: Tensor) -> None:
        splats[:, OPACITY].div_(self.kept).clamp_(max=1)
