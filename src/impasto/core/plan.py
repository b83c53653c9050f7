"""The options of a run, with every choice that was left open settled."""

import math
from dataclasses import dataclass

from impasto.core.view import Colour

SHORT_RUN, LONG_RUN = 15_000, 30_000  # views; the second is the field's standard run


@dataclass(frozen=True)
class Plan:
    steps: int | None  # exactly one of these two is set
    seconds: float | None
    resolution: int  # pixels on the longer side, at most
    max_gaussians: int
    background: Colour
    boxes: int = 1  # of a radiance field, which has no Gaussians
    # The recipe follows from these two, so that a run resumes with it on any machine.
    views: int = 0  # that the run will take, which for one by the clock is an estimate
    every_pixel: bool = False  # in each step


def longness(views: float) -> float:
    """0 for a short run and 1 for a long one. Between them it is linear in log(views)."""
    return min(1.0, math.log(max(1.0, views / SHORT_RUN), LONG_RUN / SHORT_RUN))
