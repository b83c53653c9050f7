"""Seed points from a PLY, as nerfstudio keeps beside its poses."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.core.files.confinement import require_readable
from impasto.core.files.ply import encode_ply, fields_of, read_ply
from impasto.core.view import SeedPoints
from impasto.data.limits import MAX_POINTS

_COLOURS = ("red", "green", "blue")


def read_point_cloud(path: Path) -> SeedPoints | None:
    require_readable(path)
    try:
        vertices = read_ply(path, MAX_POINTS).elements["vertex"]
        positions = np.stack([vertices[axis] for axis in "xyz"], axis=1, dtype=np.float64)
        colours: NDArray[Any] = np.full(positions.shape, 128, np.uint8)
        if set(_COLOURS) <= set(fields_of(vertices)):
            colours = np.stack([vertices[name] for name in _COLOURS], axis=1)
    except (KeyError, ValueError) as error:
        raise ImpastoError(
            f"{path} is not a whole PLY of points: {error}. Copy it again, or remove it to train "
            "without seed points."
        ) from error
    if colours.dtype.kind == "f" and not (colours > 1).any():
        colours = colours * 255
    elif colours.dtype == np.uint16 and (colours > 255).any():
        colours = colours / 257
    finite = np.isfinite(positions).all(axis=1)
    levels = np.rint(np.nan_to_num(colours[finite])).clip(0, 255).astype(np.uint8)
    return SeedPoints(positions[finite], levels) if finite.any() else None


def encode_point_cloud(points: SeedPoints) -> bytes:
    fields = [(axis, "<f8") for axis in "xyz"] + [(name, "u1") for name in _COLOURS]
    rows = np.rec.fromarrays([*points.positions.T, *points.colours.T], np.dtype(fields))
    return encode_ply({"vertex": rows})


def write_point_cloud(path: Path, points: SeedPoints) -> None:
    with atomic_write(path) as file:
        file.write(encode_point_cloud(points))
