"""Finds the count, SH degree and coarseness that give the best picture within a size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

FULL_ENOUGH = 0.97  # of the size
_AIM = 0.99
_MOST_TRIES = 3  # for one setting, once something fits


class Setting(NamedTuple):
    degree: int
    coarseness: int


@dataclass(frozen=True)
class Attempt:
    setting: Setting
    fraction: float
    count: int
    content: bytes


def best_within(
    limit: int,
    degrees: range,
    coarsenesses: range,
    encode: Callable[[Setting, float], Attempt],
    score: Callable[[Attempt], float],
) -> Attempt | None:
    """Climbs from setting to better setting, filling the size with Gaussians at each.

    None if not even one Gaussian fits.
    """
    finest = encode(Setting(degrees[-1], 0), 1.0)
    if len(finest.content) <= limit:
        return finest
    tried: dict[Setting, tuple[float, Attempt | None]] = {}

    def visit(setting: Setting, guess: float) -> float:
        if setting not in tried:
            attempt = _filled(limit, guess, lambda fraction: encode(setting, fraction))
            # Of settings in which nothing fits, the leanest is the nearest to fitting.
            tried[setting] = (
                setting.coarseness - setting.degree - 100 if attempt is None else score(attempt),
                attempt,
            )
        return tried[setting][0]

    here = Setting(degrees[-1], coarsenesses[len(coarsenesses) // 2])
    visit(here, min(1.0, limit / len(finest.content) * (1 + 0.2 * here.coarseness)))
    while True:
        value, attempt = tried[here]
        guess = 1.0 if attempt is None else attempt.fraction
        around = _neighbours(here, degrees, coarsenesses)
        better = next((other for other in around if visit(other, guess) > value), None)
        if better is None:
            return attempt
        here = better


def _neighbours(here: Setting, degrees: range, coarsenesses: range) -> Iterator[Setting]:
    for degree, coarseness in ((0, 1), (0, -1), (-1, 0), (1, 0), (-here.degree, 0)):
        other = Setting(here.degree + degree, here.coarseness + coarseness)
        if other.degree in degrees and other.coarseness in coarsenesses:
            yield other


def _filled(limit: int, fraction: float, encode: Callable[[float], Attempt]) -> Attempt | None:
    best, tries, last = None, 0, (0.0, 0)
    while True:
        attempt, tries = encode(fraction), tries + 1
        size = len(attempt.content)
        if size <= limit and attempt.count and (best is None or fraction > best.fraction):
            best = attempt
        if best is not None and (
            best.fraction == 1 or len(best.content) >= FULL_ENOUGH * limit or tries >= _MOST_TRIES
        ):
            return best
        if best is None and attempt.count <= 1:
            return None
        # Size is nearly linear in the count, so follow the line through the last two tries.
        slope = (size - last[1]) / (fraction - last[0]) if fraction != last[0] else 0
        aimed = fraction + (_AIM * limit - size) / (slope if slope > 0 else size / fraction)
        last, fraction = (fraction, size), min(1.0, max(aimed, fraction / 50))
