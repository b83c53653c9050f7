"""Plans a SOG or SPZ that must fit a size: its count, and how long to fine-tune it."""

from collections.abc import Callable
from typing import Any

from impasto.export.source import ExportSource
from impasto.splat.compression.fitting import Fit, SizedFile
from impasto.splat.compression.teacher import STRIDE

# A step's work is its Gaussians, of which those out of view count a fifth, and half of its pixels.
# This much takes two cores about 35 s.
MOST_WORK = 250_000_000
MOST_STEPS, FEWEST_STEPS = 5000, 120
_GAUSSIANS_A_STEP = 10  # so that a tiny scene is quick
_SHRINK = 0.7


def small_file(
    source: ExportSource, fit: Fit[Any], degree: int, report: Callable[[float], None]
) -> SizedFile | None:
    """None if not even one Gaussian fits."""
    total = len(source.whole.means)
    count = min(total, fit.count(degree))
    while True:
        student = source.scene_of(source.reduced(count / total, degree)[0].gaussians).model
        if not len(student.means):
            return None
        made = fit.run(student, _steps(source, count), report)
        if made is not None or (count == 1 and degree == 0):
            return made
        count, degree = max(1, int(_SHRINK * count) - 100), degree if count > 1000 else 0


def _steps(source: ExportSource, count: int) -> int:
    """The more that is gone, the further the rest must move."""
    total = len(source.whole.means)
    teacher = source.teacher
    work = count * (0.2 + 0.8 * teacher.share_in_view) + teacher.pixels / STRIDE**2 / 2
    wanted = min(MOST_STEPS * min(1, 3 * (1 - count / total)), MOST_WORK / work)
    return round(min(max(FEWEST_STEPS, wanted), max(30, total / _GAUSSIANS_A_STEP)))
