"""The sRGB curve. Splats blend its values as they are; video and glTF need light itself."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Levels = NDArray[np.floating[Any]]


def to_light(srgb: Levels) -> Levels:
    srgb = srgb.clip(0, 1)
    return np.where(srgb < 0.04045, srgb / 12.92, ((srgb + 0.055) / 1.055) ** 2.4)


def from_light(light: Levels) -> Levels:
    light = np.maximum(light, 0)
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
