"""Opens a PLY without trusting its header."""

import warnings
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from plyfile import PlyData, PlyElement, PlyParseError

_HEADER_BYTES = 65536
_ROWS_AT_ONCE = 1 << 16


def read_ply_header(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES).partition(b"end_header")[0]


def read_ply_elements(path: Path, most_rows: int) -> PlyData:
    """Raises ValueError with the cause. By itself, plyfile allocates whatever a header asks for."""
    for words in map(bytes.split, read_ply_header(path).splitlines()):
        if len(words) == 3 and words[0] == b"element":
            if int(words[2]) > path.stat().st_size:
                raise ValueError("it is cut short, and promises more records than it holds")
            if int(words[2]) > most_rows:
                raise ValueError(f"it has more than {most_rows:,} records, which is the limit")
    try:
        with warnings.catch_warnings(action="ignore"):  # numpy's, on an empty line of a text file
            return PlyData.read(path)
    except (PlyParseError, OverflowError) as error:
        raise ValueError(f"it is cut short or damaged ({error})") from error


def keep_rows(element: PlyElement, rows: NDArray[np.int64]) -> None:
    """They must be increasing. A binary element is still unread, and is read here in pieces:
    through its mapping, the pages beside each row would become resident too."""
    every = element.data
    if not isinstance(every, np.memmap):
        element.data = every[rows]
        return
    kept = np.empty(len(rows), every.dtype)
    for first in range(0, len(every), _ROWS_AT_ONCE):
        count, offset = (
            min(_ROWS_AT_ONCE, len(every) - first),
            every.offset + first * every.itemsize,
        )
        piece = np.fromfile(str(every.filename), every.dtype, count, offset=offset)
        places = slice(*np.searchsorted(rows, [first, first + count]))
        piece.take(rows[places] - first, out=kept[places])
    element.data = kept
