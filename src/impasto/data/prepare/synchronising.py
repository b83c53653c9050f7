"""Puts clips of one event on one clock, by their sound."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from impasto.core.files.naming import some_of
from impasto.data.video import Video

RATE, MOST_SECONDS = 4000, 300  # of the sound that is compared, from each clip's start
ECHO = 0.05  # seconds round the best lag, within which other peaks are no rivals
LEAST_LEAD = 1.6  # of the best lag's peak over any rival


def starts_of(videos: Sequence[Video]) -> tuple[list[float], list[str]]:
    """When each one's first frame was taken, and notes. Time is zero once all are running.

    Each is a whole number of its frames, so that clips of one rate share their moments.
    """
    sounds = [video.sound(RATE, MOST_SECONDS) for video in videos]
    groups: list[dict[int, float]] = []
    for first in range(len(videos)):
        if not any(first in group for group in groups):
            groups.append(_heard_with(first, sounds))
    best = [max(groups, key=len).get(index) for index in range(len(videos))]
    lost = [video.path.name for video, lag in zip(videos, best, strict=True) if lag is None]
    if len(lost) >= len(videos) - 1:
        return [0.0] * len(videos), [
            "The clips share no sound, so they are taken to start together."
        ]
    last = max(lag for lag in best if lag is not None)
    starts = [
        0.0 if lag is None else round((lag - last) * video.rate) / video.rate
        for video, lag in zip(videos, best, strict=True)
    ]
    notes = [f"Aligned the clips by their sound. They start up to {-min(starts):.2f} s apart."]
    unheard = (
        f"The sound of {some_of(lost)} matches no other, so it is taken to start with the last."
    )
    return starts, [*notes, unheard] if lost else notes


def _heard_with(first: int, sounds: Sequence[NDArray[np.float32]]) -> dict[int, float]:
    """The lags of all that match that one, or match another that does."""
    lags, waiting = {first: 0.0}, [first]
    for known in waiting:
        for other in sorted(set(range(len(sounds))) - lags.keys()):
            if (lag := lag_between(sounds[known], sounds[other])) is not None:
                lags[other] = lags[known] + lag
                waiting.append(other)
    return lags


def lag_between(first: NDArray[np.float32], second: NDArray[np.float32]) -> float | None:
    """The seconds into the first at which the second starts, if one lag stands out.

    By GCC-PHAT (Knapp and Carter, 1976), which does not mind how each microphone colours it.
    """
    if not (first.any() and second.any()):
        return None
    size = fft.next_fast_len(len(first) + len(second), real=True)
    cross = fft.rfft(_faded(first), size) * fft.rfft(_faded(second), size).conj()
    strengths = np.abs(cross)
    # The floor keeps frequencies that neither has from being raised to the level of the rest.
    scores = np.abs(fft.irfft(cross / (strengths + 0.02 * strengths.mean()), size))
    peak, reach = int(scores.argmax()), round(ECHO * RATE)
    rivals = np.roll(scores, reach - peak)[2 * reach :]
    if not len(rivals) or scores[peak] < LEAST_LEAD * rivals.max():
        return None
    return (peak if peak < len(first) else peak - size) / RATE


def _faded(sound: NDArray[np.float32]) -> NDArray[np.float32]:
    """Two sudden starts would match each other."""
    steps = np.arange(len(sound), dtype=np.float32)
    ramp = np.minimum(1, np.minimum(steps, steps[::-1]) / (0.2 * RATE))
    faded: NDArray[np.float32] = sound * np.sin(np.pi / 2 * ramp) ** 2
    return faded
