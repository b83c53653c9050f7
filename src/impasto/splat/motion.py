"""What a 4D Gaussian does: it keeps its shape, moves in a straight line, and fades in and out."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from impasto.core.camera import Array
from impasto.core.gaussians import Gaussians
from impasto.core.timing import TimeRange, fraction_of
from impasto.ops.reference.projection import LEAST_ALPHA

LIVES_SHOWN = math.sqrt(-2 * math.log(LEAST_ALPHA))  # from its peak, beyond which none is drawn
_MARGIN = 1e-6  # of an opacity from 0 and 1, so that its logit stays finite


@dataclass(frozen=True)
class Motion:
    """For Gaussians that are each given at their peak. Time is a fraction of `time_range` here."""

    peaks: Tensor  # [N] when each is most opaque
    lives: Tensor  # [N] standard deviations in time
    velocities: Tensor  # [N, 3]
    time_range: TimeRange

    @classmethod
    def still(cls, count: int, life: float, time_range: TimeRange) -> Motion:
        peaks, lives = torch.full((count,), 0.5), torch.full((count,), life)
        return cls(peaks, lives, torch.zeros(count, 3), time_range)

    @classmethod
    def joined(cls, parts: Sequence[Motion]) -> Motion:
        arrays = zip(*((part.peaks, part.lives, part.velocities) for part in parts), strict=True)
        peaks, lives, velocities = map(torch.cat, arrays)
        return cls(peaks, lives, velocities, parts[0].time_range)

    def of_rows(self, rows: Tensor) -> Motion:
        return Motion(self.peaks[rows], self.lives[rows], self.velocities[rows], self.time_range)

    def to(self, device: torch.device) -> Motion:
        peaks, lives, velocities = (a.to(device) for a in (self.peaks, self.lives, self.velocities))
        return Motion(peaks, lives, velocities, self.time_range)

    def turned(self, turn: Array) -> Motion:
        matrix = torch.from_numpy(turn).to(self.velocities)
        return replace(self, velocities=self.velocities @ matrix.T)

    def is_sound(self) -> Tensor:
        return (self.peaks + self.lives + self.velocities.sum(dim=1)).isfinite() & (self.lives > 0)

    def applied(self, gaussians: Gaussians, time: float) -> Gaussians:
        """Every row at that time, however faint."""
        ages = fraction_of(self.time_range, time) - self.peaks
        opacities = gaussians.opacity_logits.sigmoid() * _fading(ages / self.lives)
        return gaussians._replace(
            means=gaussians.means + ages[:, None] * self.velocities,
            opacity_logits=opacities.logit(_MARGIN),
        )

    def living(self, gaussians: Gaussians, time: float) -> tuple[Gaussians, Tensor]:
        """`applied`, and the rows that are not too faint to be drawn."""
        now = self.applied(gaussians, time)
        return now, (~(now.opacity_logits.sigmoid() <= LEAST_ALPHA)).nonzero()[:, 0]

    def ever_shows(self, gaussians: Gaussians) -> Tensor:
        """Whether each is drawn at any time in the range."""
        outside = self.peaks - self.peaks.clamp(0, 1)
        return gaussians.opacity_logits.sigmoid() * _fading(outside / self.lives) > LEAST_ALPHA


def _fading(deviations: Tensor) -> Tensor:
    # Further out, the exponential is a denormal, which is slow and no less invisible.
    return deviations.square().clamp_(max=40).mul_(-0.5).exp_()
