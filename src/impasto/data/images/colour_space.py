"""RGB colour spaces, as video, HEIF and PNG state them, and their conversion to sRGB."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impasto.core import srgb
from impasto.data.images import hdr
from impasto.data.images.hdr import Light

Chromaticities = tuple[float, ...]  # x and y of white, red, green and blue

_D65, _ILLUMINANT_C = (0.3127, 0.3290), (0.310, 0.316)
_P3 = 0.680, 0.320, 0.265, 0.690, 0.150, 0.060
_SMPTE_C = *_D65, 0.630, 0.340, 0.310, 0.595, 0.155, 0.070
BT709 = *_D65, 0.640, 0.330, 0.300, 0.600, 0.150, 0.060  # sRGB's too
BT2020 = *_D65, 0.708, 0.292, 0.170, 0.797, 0.131, 0.046

# These are by their numbers in ITU-T H.273, whose code points are known as CICP or nclx.
_PRIMARIES: dict[int, Chromaticities] = {
    1: BT709,
    4: (*_ILLUMINANT_C, 0.67, 0.33, 0.21, 0.71, 0.14, 0.08),
    5: (*_D65, 0.64, 0.33, 0.29, 0.60, 0.15, 0.06),
    6: _SMPTE_C,
    7: _SMPTE_C,
    8: (*_ILLUMINANT_C, 0.681, 0.319, 0.243, 0.692, 0.145, 0.049),
    9: BT2020,
    11: (0.314, 0.351, *_P3),
    12: (*_D65, *_P3),
    22: (*_D65, 0.630, 0.340, 0.295, 0.605, 0.155, 0.077),
}
_XYZ_PRIMARIES = 10
# A display shows the curves of ordinary video much as it shows sRGB's, so they are not listed.
_CURVES: dict[int, Callable[[Light], Light]] = {
    8: lambda signal: signal,
    9: lambda signal: 10 ** (2 * (signal - 1)),
    10: lambda signal: 10 ** (2.5 * (signal - 1)),
    17: lambda signal: 52.37 / 48 * signal**2.6,
    **hdr.TRANSFERS,
}

_BRADFORD = np.array(
    [[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]]
)
_ROWS_AT_ONCE = 64


@dataclass(frozen=True)
class ColourSpace:
    primaries: Chromaticities = BT709
    to_light: Callable[[Light], Light] = srgb.to_light
    full_range: bool = True  # otherwise black is 16 and white 235, of 255

    @classmethod
    def of_code_points(cls, primaries: int, transfer: int, full_range: bool = True) -> ColourSpace:
        """What is left unspecified is sRGB's, or for HDR BT.2020's."""
        if primaries == _XYZ_PRIMARIES:
            raise ValueError("its colours are CIE XYZ")
        usual = BT2020 if transfer in hdr.TRANSFERS else BT709
        curve = _CURVES.get(transfer, srgb.to_light)
        return cls(_PRIMARIES.get(primaries, usual), curve, full_range)

    def to_srgb(self, levels: NDArray[np.unsignedinteger[Any]]) -> NDArray[np.uint8]:
        """`levels` is [H, W, 3], of 8 or 16 bits. Colours beyond sRGB's gamut are clipped."""
        matrix = np.linalg.solve(_cones_from(BT709), _cones_from(self.primaries)).astype("f4")
        pixels = np.empty(levels.shape, np.uint8)
        for start in range(0, len(levels), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            signal = levels[rows].astype(np.float32) / np.iinfo(levels.dtype).max
            if not self.full_range:
                signal = ((255 * signal - 16) / 219).clip(0, 1)
            light = self.to_light(signal) @ matrix.T
            if self.to_light in hdr.TRANSFERS.values():
                light = hdr.tone_mapped(light)
            pixels[rows] = np.rint(255 * srgb.from_light(light.clip(0, 1)))
        return pixels


SRGB = ColourSpace()


def _cones_from(primaries: Chromaticities) -> NDArray[np.float64]:
    """From linear RGB to Bradford's cone responses, as shares of those to the space's white."""
    x, y = np.reshape(primaries, (4, 2)).T
    cones = _BRADFORD @ np.stack([x, y, 1 - x - y])
    white, colours = cones[:, 0], cones[:, 1:]
    shares: NDArray[np.float64] = colours * np.linalg.solve(colours, white) / white[:, None]
    return shares
