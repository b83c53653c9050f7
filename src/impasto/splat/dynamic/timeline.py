"""How a capture's times become lengths along the fourth axis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from impasto.core.camera import Camera
from impasto.core.timing import TimeRange, fraction_of, range_of
from impasto.splat.config import DynamicConfig
from impasto.splat.dynamic.flow import are_frames, partners_of
from impasto.splat.motion import Motion
from impasto.splat.size_limits import LONGEST_LIFE


@dataclass(frozen=True)
class Timeline:
    """Time and space share one rotation, so time is measured as a length."""

    time_range: TimeRange
    span: float  # the length of the whole range
    shortest_life: float

    @classmethod
    def of(cls, cameras: Sequence[Camera], depth: float, config: DynamicConfig) -> "Timeline":
        (first, last), span = range_of(cameras), config.span * depth
        gap = np.median(np.diff(np.unique([camera.time for camera in cameras])))
        between = config.min_life_gaps * float(gap) / (last - first)
        filmed = are_frames(cameras, partners_of(cameras, depth))
        photos = config.min_life_frames if filmed else config.min_life_photos
        return cls((first, last), span, span * max(between, photos / len(cameras)))

    def length_at(self, time: float) -> float:
        return self.span * fraction_of(self.time_range, time)

    def between(self, first: Camera, second: Camera) -> float:
        return self.length_at(second.time) - self.length_at(first.time)

    def still(self, count: int, depth: float) -> Motion:
        """With the longest life, in a scene of that typical depth."""
        return Motion.still(count, LONGEST_LIFE * depth / self.span, self.time_range)
