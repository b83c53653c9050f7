"""How a capture's times become lengths along the fourth axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from impasto.core.camera import Camera
from impasto.core.timing import TimeRange, fraction_of, range_of

SPAN = 3.0  # the whole capture, in typical depths
# The shortest life, in gaps between moments and in photos. A Gaussian that fell between moments
# would never be trained, and one that only one photo saw could be anywhere along its ray.
LEAST_GAPS, LEAST_PHOTOS = 0.5, 2.0


@dataclass(frozen=True)
class Timeline:
    """Time and space share one rotation, so time is measured as a length."""

    time_range: TimeRange
    span: float  # the length of the whole range
    shortest_life: float

    @classmethod
    def of(cls, cameras: Sequence[Camera], depth: float) -> "Timeline":
        (first, last), span = range_of(cameras), SPAN * depth
        gap = np.median(np.diff(np.unique([camera.time for camera in cameras])))
        between = LEAST_GAPS * float(gap) / (last - first)
        return cls((first, last), span, span * max(between, LEAST_PHOTOS / len(cameras)))

    def length_at(self, time: float) -> float:
        return self.span * fraction_of(self.time_range, time)
