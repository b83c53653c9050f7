"""The photos as a run's corrections have them, for whatever compares them with its scene."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from impasto.core.protocols import WrappedViews
from impasto.core.view import BLACK, View
from impasto.splat.corrections.base import Correction
from impasto.splat.sampling import Target


@dataclass(frozen=True)
class CorrectedViews(WrappedViews):
    """Only their colours are corrected, and not their poses."""

    corrections: Sequence[Correction]
    progress: float

    def view(self, index: int, downscale: float = 1.0) -> View:
        view = self.views.view(index, downscale)
        target = Target(index, view, self.cameras[index], BLACK, self.progress)
        for correction in self.corrections:
            target = replace(target, view=correction.view(target))
        return target.view
