"""HDR video, which phones record by default, as sRGB. The curves are ITU-R BT.2100's."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impasto.core import srgb

Light = NDArray[np.floating[Any]]

WHITE = 203.0  # cd/m² of diffuse white (ITU-R BT.2408)
KNEE = 0.6  # of white; brighter light is squeezed into the range that is left

_LUMINANCE = np.array([0.2627, 0.6780, 0.0593], np.float32)
_SRGB_FROM_BT2020 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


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


def to_srgb(signal: Light, transfer: int) -> NDArray[np.uint8]:
    """`signal` is [H, W, 3] in [0, 1], with BT.2020's primaries."""
    light = np.maximum(TRANSFERS[transfer](signal) @ _SRGB_FROM_BT2020.T, 0) / WHITE
    excess = np.maximum(light - KNEE, 0)
    light = np.minimum(light, KNEE) + excess / (1 + excess / (1 - KNEE))
    pixels: NDArray[np.uint8] = np.rint(255 * srgb.from_light(light)).astype(np.uint8)
    return pixels
