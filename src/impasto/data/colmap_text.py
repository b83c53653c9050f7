"""COLMAP's .txt files."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from impasto.core.errors import ImpastoError
from impasto.data.colmap_records import DAMAGE_REMEDY, Points, Shot
from impasto.data.files import read_text
from impasto.data.lenses import LENS_MODEL_BY_NAME, UNUSABLE_REMEDY, Lens
from impasto.data.limits import MAX_PHOTOS, MAX_POINTS, require_at_most

_NUMBERS_ALONE = re.compile(r"[-+.\deE\s]+")


def read_lenses(path: Path) -> dict[int, Lens]:
    lenses: dict[int, Lens] = {}
    for number, line in _lines(path):
        try:
            lens_id, name, width, height, *parameters = line.split()
            key, size = int(lens_id), (_whole(width), _whole(height))
            values = tuple(map(float, parameters))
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


def read_shots(path: Path) -> list[Shot]:
    # A pose line is followed by a line of keypoints, which converters leave empty or leave out.
    # So the two are told apart by content, not by position.
    shots = []
    keypoints_may_follow = False
    for number, line in _lines(path):
        if keypoints_may_follow and _is_keypoints(line):
            keypoints_may_follow = False
            continue
        try:
            image_id, qw, qx, qy, qz, tx, ty, tz, lens_id, name = line.split(maxsplit=9)
            int(image_id)
            shots.append(Shot(name, int(lens_id), tuple(map(float, (qw, qx, qy, qz, tx, ty, tz)))))
        except ValueError as error:
            expected = "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME"
            raise _malformed(path, number, line, expected) from error
        keypoints_may_follow = True
        require_at_most(MAX_PHOTOS, len(shots), "photos", path)
    return shots


def read_points(path: Path) -> Points:
    ids, positions, colours = [], [], bytearray()
    for number, line in _lines(path):
        try:
            point_id, x, y, z, red, green, blue = line.split(maxsplit=7)[:7]
            ids.append(int(point_id) % 2**64)
            positions.append((float(x), float(y), float(z)))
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


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Lines that are neither blank nor comments, with their numbers."""
    text = read_text(path).replace("\r\n", "\n").replace("\r", "\n")
    for number, padded in enumerate(text.split("\n"), start=1):
        line = padded.strip()
        if line and not line.startswith("#"):
            yield number, line


def _is_keypoints(line: str) -> bool:
    return _NUMBERS_ALONE.fullmatch(line) is not None and len(line.split()) % 3 == 0


def _whole(word: str) -> int:
    """An integer, which converters often write as 640.0."""
    value = float(word)
    if not value.is_integer():
        raise ValueError(word)
    return int(value)


def _malformed(path: Path, number: int, line: str, expected: str) -> ImpastoError:
    return ImpastoError(
        f"{path}, line {number}: expected {expected}, but found {line[:80]!r}. {DAMAGE_REMEDY}"
    )
