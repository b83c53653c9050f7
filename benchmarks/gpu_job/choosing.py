"""Which of the alternatives that were timed becomes a GPU's default."""

from collections.abc import Mapping, Sequence
from statistics import geometric_mean

CLEAR_GAIN = 0.05  # over all the sizes together
LARGEST_LOSS = 0.05  # at any one of them


def choose(default: str, times: Mapping[str, Sequence[float]]) -> str | None:
    """`times` has those that agree with the reference, each at the same sizes."""
    if default not in times:
        return min(times, key=lambda name: geometric_mean(times[name]), default=None)
    ratios = {
        name: [own / usual for own, usual in zip(each, times[default], strict=True)]
        for name, each in times.items()
    }
    safe = (name for name in ratios if max(ratios[name]) <= 1 + LARGEST_LOSS)
    best = min(safe, key=lambda name: geometric_mean(ratios[name]))
    return best if geometric_mean(ratios[best]) <= 1 - CLEAR_GAIN else default
