"""HDR, which phones record by default, and its tone mapping. The curves are ITU-R BT.2100's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Light = NDArray[np.floating[Any]]

WHITE = 203.0  # cd/m² of diffuse white (ITU-R BT.2408)
KNEE = 0.6  # of white; brighter light is squeezed into the range that is left

_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)


def _perceptual_quantiser(signal: Light) -> Light:
    power = signal ** (1 / 78.84375)
    ratio = np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)
    light: Light = 10_000 * ratio ** (1 / 0.1593017578125)
    return light


def _hybrid_log_gamma(signal: Light) -> Light:
    """On a display of 1,000 cd/m²."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    scene = np.where(signal <= 0.5, signal**2 / 3, bright)
    light: Light = 1000 * (scene @ _LUMINANCE)[..., None] ** 0.2 * scene
    return light


# By their numbers in ITU-T H.273. Each gives cd/m².
TRANSFERS: dict[int, Callable[[Light], Light]] = {16: _perceptual_quantiser, 18: _hybrid_log_gamma}


def tone_mapped(nits: Light) -> Light:
    """From cd/m² to [0, 1]."""
    light = np.maximum(nits, 0) / WHITE
    excess = np.maximum(light - KNEE, 0)
    mapped: Light = np.minimum(light, KNEE) + excess / (1 + excess / (1 - KNEE))
    return mapped
