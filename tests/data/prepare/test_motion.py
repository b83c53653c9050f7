"""What moves in a clip, and when clips start."""

from itertools import combinations

import numpy as np
import pytest
from scipy.signal import lfilter

from impasto import Camera
from impasto.data.prepare.synchronising import RATE, lag_between
from impasto.data.sfm.features import Features
from impasto.data.sfm.job import RawPhoto
from impasto.data.sfm.motion import moving_features


def test_a_subject_with_more_features_than_the_background_is_what_moves():
    random = np.random.default_rng(0)
    still = random.uniform((-3, -2, 5), (3, 2, 9), (500, 3))
    still = still[np.hypot(*(still[:, :2] / still[:, 2:]).T) > 0.17]
    subject = random.normal((0, 0, 4), 0.12, (700, 3))
    # A third of it moves along with the camera, as no epipolar geometry could tell.
    ways = np.where(np.arange(700)[:, None] % 3, random.normal(size=(700, 3)), (1, 0, 0))
    features, rows = [], np.arange(len(still) + 700, dtype=np.uint32)
    for time in range(4):
        camera = Camera.looking_at((0.2 * time, 0, 0), (0, 0, 6), (0, -1, 0), 600, 640, 480)
        pixels = camera.pixels_of(np.vstack([still, subject + 0.03 * time * ways]))[0]
        features.append(
            Features(np.float32(pixels + random.normal(0, 0.1, pixels.shape)), None, None)
        )
    matches = dict.fromkeys(combinations(range(4), 2), np.column_stack([rows, rows]))
    for moving in moving_features([RawPhoto("a", 640, 480, "")] * 4, features, matches):
        assert moving[: len(still)].mean() < 0.1 and moving[len(still) :].mean() > 0.95


@pytest.mark.parametrize("lag", [0, 1.25, -2.5])
def test_a_lag_is_found_through_another_microphone_and_its_noise(lag):
    random = np.random.default_rng(0)
    event = random.normal(size=20 * RATE)
    first, second = (event[round((5 + start) * RATE) :][: 8 * RATE] for start in (0, lag))
    second = lfilter([1], [1, -0.9], second) + 3 * random.normal(size=len(second))
    assert lag_between(first, second) == pytest.approx(lag, abs=0.002)


def test_silence_a_hum_and_unrelated_sounds_have_no_lag():
    first, second = np.random.default_rng(0).normal(size=(2, 8 * RATE))
    hum = np.sin(2 * np.pi * 50 * np.arange(8 * RATE) / RATE)
    hums = hum + 0.01 * first, (hum + 0.01 * second)[3700:]
    for pair in ((first, second), (first, 0 * second), (first, second[:0]), hums):
        assert lag_between(*pair) is None
