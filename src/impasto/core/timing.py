"""A capture's times, in whatever unit it gave them."""

from collections.abc import Iterable

from impasto.core.camera import Camera

TimeRange = tuple[float, float]

NORMALISED_SECONDS, MOST_SECONDS = 5.0, 40.0


def range_of(cameras: Iterable[Camera]) -> TimeRange:
    times = [camera.time for camera in cameras]
    return min(times), max(times)


def moves(time_range: TimeRange) -> bool:
    return time_range[0] < time_range[1]


def fraction_of(time_range: TimeRange, time: float) -> float:
    first, last = time_range
    return (time - first) / (last - first) if first < last else 0.0


def time_at(time_range: TimeRange, fraction: float) -> float:
    return (1 - fraction) * time_range[0] + fraction * time_range[1]


def playing_seconds(time_range: TimeRange) -> float:
    """Times are taken as seconds, unless their span suggests fractions, or a finer unit."""
    span = time_range[1] - time_range[0]
    return min(span, MOST_SECONDS) if span > 1 else NORMALISED_SECONDS
