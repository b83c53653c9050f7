"""The numbers that describe one frame of a transforms.json, and the lens that they amount to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from impasto.core.camera import Array, Camera
from impasto.core.errors import ImpastoError
from impasto.data.colmap_records import LENS_MODEL_BY_NAME
from impasto.data.listing import is_image_side

REMEDY = "Correct the file, or export it again."

_UNDISTORT_REMEDY = (
    "impasto needs pinhole photos: undistort them first, "
    "for instance with `colmap image_undistorter`."
)
_DISTORTION_KEYS = ("k1", "k2", "k3", "k4", "k5", "k6", "p1", "p2")
_PROJECTION_FLAGS = ("is_fisheye", "latlong", "equirectangular", "orthographic", "ftheta_p1")
_PERSPECTIVE_MODELS = {"PERSPECTIVE"} | {
    name for name, model in LENS_MODEL_BY_NAME.items() if model.perspective
}


@dataclass(frozen=True)
class Fields:
    """A frame's values, which fall back on those at the top of its file."""

    where: str
    frame: Mapping[str, Any]
    top: Mapping[str, Any]

    def get(self, key: str) -> Any:
        return self.top.get(key) if self.frame.get(key) is None else self.frame[key]

    def number(self, key: str) -> float | None:
        value = self.get(key)
        if value is None:
            return None
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            raise self.error(f'"{key}" should be a number, but is {value!r:.40}')
        return number

    def error(self, cause: str, remedy: str = REMEDY) -> ImpastoError:
        return ImpastoError(f"{self.where}: {cause}. {remedy}")


class Focal(NamedTuple):
    """A focal length along one axis: pixels, or a fraction of the image's side."""

    value: float
    relative: bool

    def in_pixels(self, side: int) -> float:
        return self.value * side if self.relative else self.value


@dataclass(frozen=True)
class Intrinsics:
    """None stands for a value that follows from the image or from the other axis."""

    focals: tuple[Focal | None, Focal | None]
    cx: float | None
    cy: float | None
    width: float | None
    height: float | None

    def camera(self, pose: Array, image_width: int, image_height: int, time: float) -> Camera:
        aspect = image_width / image_height
        width = round(self.width or (self.height or image_height) * aspect) or 1
        height = round(self.height or width / aspect) or 1
        sides = zip(self.focals, (width, height), strict=True)
        known = [focal.in_pixels(side) for focal, side in sides if focal is not None]
        cx = width / 2 if self.cx is None else self.cx
        cy = height / 2 if self.cy is None else self.cy
        return Camera(pose, known[0], known[-1], cx, cy, width, height, time)


def read_intrinsics(fields: Fields) -> Intrinsics:
    _require_pinhole(fields)
    # Both axes come from one level, lest a frame's own zoom be mixed with the file's default.
    for level in (fields.frame, fields.top):
        alone = Fields(fields.where, level, {})
        focals = _focal(alone, "x"), _focal(alone, "y")
        if any(focals):
            break
    else:
        raise fields.error('there is no focal length, as "camera_angle_x" or "fl_x"')
    width, height = fields.number("w"), fields.number("h")
    if not all(side is None or is_image_side(side) for side in (width, height)):
        raise fields.error(f'"w" and "h" give the impossible size {width}×{height}')
    return Intrinsics(focals, fields.number("cx"), fields.number("cy"), width, height)


def _focal(fields: Fields, axis: str) -> Focal | None:
    pixels = fields.number(f"fl_{axis}")
    if pixels is not None:
        if pixels <= 0:
            raise fields.error(f'"fl_{axis}" should be positive, but is {pixels:g}')
        return Focal(pixels, relative=False)
    for key, unit, half_turn in (
        (f"camera_angle_{axis}", "radians", math.pi),
        (f"{axis}_fov", "degrees", 180.0),
    ):
        angle = fields.number(key)
        if angle is not None:
            if not 1e-9 < angle < half_turn:
                raise fields.error(f'"{key}" is {angle:g}, which is no field of view in {unit}')
            return Focal(0.5 / math.tan(angle / half_turn * math.pi / 2), relative=True)
    return None


def _require_pinhole(fields: Fields) -> None:
    model = fields.get("camera_model")
    if model and str(model).strip().upper() not in _PERSPECTIVE_MODELS:
        raise fields.error(f"the lens model is {model!s:.40}", _UNDISTORT_REMEDY)
    for flag in _PROJECTION_FLAGS:
        if fields.get(flag):
            raise fields.error(f'"{flag}" marks a lens that is not perspective', _UNDISTORT_REMEDY)
    terms = [key for key in _DISTORTION_KEYS if fields.number(key)]
    listed = fields.get("distortion_params")
    if isinstance(listed, list) and any(listed):
        terms.append("distortion_params")
    if terms:
        raise fields.error(f"the lens is distorted ({', '.join(terms)})", _UNDISTORT_REMEDY)
