"""The records of a COLMAP model, common to its binary and text forms."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from impasto.core.camera import Array


class LensModel(NamedTuple):
    """Parameters run: focal lengths, principal point, distortion terms."""

    name: str
    n_parameters: int
    n_focals: int
    perspective: bool  # whether it is a pinhole once its distortion terms are zero


# A model's position is its id in binary files.
LENS_MODELS = (
    LensModel("SIMPLE_PINHOLE", 3, 1, True),
    LensModel("PINHOLE", 4, 2, True),
    LensModel("SIMPLE_RADIAL", 4, 1, True),
    LensModel("RADIAL", 5, 1, True),
    LensModel("OPENCV", 8, 2, True),
    LensModel("OPENCV_FISHEYE", 8, 2, False),
    LensModel("FULL_OPENCV", 12, 2, True),
    LensModel("FOV", 5, 2, True),
    LensModel("SIMPLE_RADIAL_FISHEYE", 4, 1, False),
    LensModel("RADIAL_FISHEYE", 5, 1, False),
    LensModel("THIN_PRISM_FISHEYE", 12, 2, False),
    LensModel("RAD_TAN_THIN_PRISM_FISHEYE", 16, 2, False),
    LensModel("SIMPLE_DIVISION", 4, 1, True),
    LensModel("DIVISION", 5, 2, True),
    LensModel("SIMPLE_FISHEYE", 3, 1, False),
    LensModel("FISHEYE", 4, 2, False),
    LensModel("EUCM", 6, 2, False),
    LensModel("EQUIRECTANGULAR", 2, 0, False),
)
LENS_MODEL_BY_NAME = {model.name: model for model in LENS_MODELS}

UNDISTORT_REMEDY = (
    "impasto needs pinhole photos: run `colmap image_undistorter` and train on its output."
)
DAMAGE_REMEDY = "Copy the model again, or export it again with `colmap model_converter`."


class Lens(NamedTuple):
    """What COLMAP calls a camera."""

    model: LensModel
    width: int
    height: int
    parameters: tuple[float, ...]


class Shot(NamedTuple):
    """What COLMAP calls an image."""

    name: str
    lens_id: int
    pose: tuple[float, ...]  # camera from world: qw qx qy qz tx ty tz


class Points(NamedTuple):
    ids: NDArray[np.uint64]  # [N]
    positions: Array  # [N, 3]
    colours: NDArray[np.uint8]  # [N, 3]
