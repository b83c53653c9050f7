"""The records of a COLMAP model, common to its binary and text forms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from impasto.core.camera import Array

DAMAGE_REMEDY = "Copy the model again, or export it again with `colmap model_converter`."


class ImageRecord(NamedTuple):
    """What COLMAP calls an image."""

    name: str
    lens_id: int
    pose: tuple[float, ...]  # camera from world: qw qx qy qz tx ty tz


class Points(NamedTuple):
    ids: NDArray[np.uint64]  # [N]
    positions: Array  # [N, 3]
    colours: NDArray[np.uint8]  # [N, 3]
