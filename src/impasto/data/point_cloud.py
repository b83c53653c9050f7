"""Seed points from a PLY, as nerfstudio keeps beside its poses."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from plyfile import PlyData, PlyParseError

from impasto.core.errors import ImpastoError
from impasto.core.view import SeedPoints
from impasto.data.limits import MAX_POINTS, require_at_most

_COLOURS = ("red", "green", "blue")
_HEADER_BYTES = 65536


def read_point_cloud(path: Path) -> SeedPoints | None:
    try:
        _check_counts(path)
        vertices = PlyData.read(path)["vertex"].data
        positions = np.stack([vertices[axis] for axis in "xyz"], axis=1, dtype=np.float64)
        colours: NDArray[Any] = np.full(positions.shape, 128, np.uint8)
        if set(_COLOURS) <= set(vertices.dtype.names):
            colours = np.stack([vertices[name] for name in _COLOURS], axis=1)
    except (PlyParseError, KeyError, ValueError, TypeError, EOFError) as error:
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


def _check_counts(path: Path) -> None:
    """plyfile allocates whatever the header asks for."""
    with path.open("rb") as file:
        header = file.read(_HEADER_BYTES).partition(b"end_header")[0]
    for words in map(bytes.split, header.splitlines()):
        if len(words) == 3 and words[0] == b"element":
            if int(words[2]) > path.stat().st_size:
                raise ValueError("it promises more records than it holds")
            require_at_most(MAX_POINTS, int(words[2]), "points", path)
