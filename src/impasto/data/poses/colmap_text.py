"""COLMAP's .txt files."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from impasto.core.errors import ImpastoError
from impasto.data.files import read_text
from impasto.data.lenses import LENS_MODEL_BY_NAME, UNUSABLE_REMEDY, Lens
from impasto.data.limits import MAX_PHOTOS, MAX_POINTS, require_at_most
from impasto.data.poses.colmap_records import DAMAGE_REMEDY, ImageRecord, Points

_NUMBERS_ALONE = re.compile(r"[-+.,\deE\s]+")
_WITH_COMMA = re.compile(r"[-+]?[\d.]*,[\d.,]*\d([eE][-+]?\d+)?")
_WITH_POINT = re.compile(r"[-+]?\d*\.\d+([eE][-+]?\d+)?")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_IMAGE_NUMBERS, _POINT_NUMBERS = 9, 7  # the fields that are read as numbers, from a line's start
_CAUSES = {
    r"[\x00-\x08\x0e-\x1f]": "It holds control characters. Save the file as plain UTF-8 text.",
    r'^"|\s"': "It has quotation marks, as a spreadsheet adds them. Remove them.",
    r"^[^\s,;]*[,;]": "Its fields are separated by commas or semicolons. Use spaces or tabs.",
}


def read_lenses(path: Path) -> dict[int, Lens]:
    lenses: dict[int, Lens] = {}
    for number, line in _lines(path):
        try:
            lens_id, name, width, height, *parameters = line.split()
            key, size = int(lens_id), (_whole(width), _whole(height))
            values = tuple(map(_real, parameters))
        except ValueError as error:
            raise _malformed(path, number, line, "CAMERA_ID MODEL WIDTH HEIGHT PARAMS") from error
        model = LENS_MODEL_BY_NAME.get(name.upper())
        if model is None:
            raise ImpastoError(
                f"{path}, line {number}: unknown lens model {name!r}. {UNUSABLE_REMEDY}"
            )
        if len(values) != model.n_parameters:
            raise _malformed(path, number, line, f"{model.n_parameters} parameters for {name}")
        lens = Lens(model, *size, values)
        if lenses.setdefault(key, lens) != lens:
            raise _malformed(path, number, line, "a camera id that is not yet in use")
    return lenses


def read_images(path: Path) -> list[ImageRecord]:
    # A pose line is followed by a line of keypoints, which converters leave empty or leave out.
    # So the two are told apart by content, not by position.
    image_records = []
    keypoints_may_follow = False
    for number, line in _lines(path, _IMAGE_NUMBERS):
        if keypoints_may_follow and _is_keypoints(line):
            keypoints_may_follow = False
            continue
        try:
            image_id, *pose, lens_id, name = line.split(maxsplit=_IMAGE_NUMBERS)
            qw, qx, qy, qz, tx, ty, tz = map(_real, pose)
            int(image_id)
            image_records.append(ImageRecord(name, int(lens_id), (qw, qx, qy, qz, tx, ty, tz)))
        except ValueError as error:
            expected = "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME"
            raise _malformed(path, number, line, expected) from error
        keypoints_may_follow = True
        require_at_most(MAX_PHOTOS, len(image_records), "photos", path)
    return image_records


def read_points(path: Path) -> Points:
    ids, positions, colours = [], [], bytearray()
    for number, line in _lines(path, _POINT_NUMBERS):
        try:
            point_id, x, y, z, red, green, blue = line.split(None, _POINT_NUMBERS)[:_POINT_NUMBERS]
            ids.append(int(point_id) % 2**64)
            positions.append((_real(x), _real(y), _real(z)))
            colours.extend((_whole(red), _whole(green), _whole(blue)))
        except ValueError as error:
            expected = "POINT3D_ID X Y Z R G B, with colours from 0 to 255"
            raise _malformed(path, number, line, expected) from error
        require_at_most(MAX_POINTS, len(ids), "points", path)
    return Points(
        np.array(ids, dtype=np.uint64),
        np.array(positions, dtype=np.float64).reshape(-1, 3),
        np.frombuffer(colours, dtype=np.uint8).reshape(-1, 3),
    )


def _lines(path: Path, fields: int | None = None) -> list[tuple[int, str]]:
    """Lines that are neither blank nor comments, with their numbers.

    Any comma within a number, among the first `fields` of a line, is a decimal comma.
    """
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    stripped = enumerate(map(str.strip, text.split("\n")), start=1)
    # A spreadsheet puts COLMAP's comments in quotation marks, because they hold commas.
    lines = [(n, line) for n, line in stripped if line and not line.startswith(("#", '"#'))]
    if any("," in line for _, line in lines):
        _require_decimal_commas(path, lines, fields)
    return lines


def _require_decimal_commas(
    path: Path, lines: Sequence[tuple[int, str]], fields: int | None
) -> None:
    """1,200 is 1.2 only in a file with no decimal point, and a comma that cannot mark thousands."""
    first, is_mixed, is_certain = None, False, False
    for number, line in lines:
        for word in line.split()[:fields]:
            if _WITH_COMMA.fullmatch(word):
                first = first or (number, word)
                is_mixed |= "." in word or word.count(",") > 1
                is_certain |= not _MAYBE_THOUSANDS.fullmatch(word)
            elif _WITH_POINT.fullmatch(word):
                is_mixed = True
    if first and (is_mixed or not is_certain):
        raise ImpastoError(
            f"{path}, line {first[0]}: cannot tell whether {first[1]:.40} has a decimal comma or a "
            "thousands separator. Write every number with a decimal point, and no separators."
        )


def _is_keypoints(line: str) -> bool:
    return _NUMBERS_ALONE.fullmatch(line) is not None and len(line.split()) % 3 == 0


def _real(word: str) -> float:
    return float(word.replace(",", "."))


def _whole(word: str) -> int:
    """An integer, which converters often write as 640.0."""
    value = _real(word)
    if not value.is_integer():
        raise ValueError(word)
    return int(value)


def _malformed(path: Path, number: int, line: str, expected: str) -> ImpastoError:
    remedy = next((text for sign, text in _CAUSES.items() if re.search(sign, line)), DAMAGE_REMEDY)
    return ImpastoError(
        f"{path}, line {number}: expected {expected}, but found {line[:80]!r}. {remedy}"
    )
