"""Opens a PLY without trusting its header."""

import warnings
from pathlib import Path

from plyfile import PlyData, PlyParseError

_HEADER_BYTES = 65536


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
