"""Opens a PLY without trusting its header, and however an editor saved it."""

from __future__ import annotations

import io
import json
import re
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from impasto.core.system.libraries import require

if TYPE_CHECKING:
    from plyfile import PlyData, PlyElement

_HEADER_BYTES = 65536
_ROWS_AT_ONCE = 1 << 16
_HEADER = re.compile(r"\s*ply\s(?:.*?[\r\n])?[ \t]*end_header[ \t]*(?:\r\n|\r|\n|\Z)", re.DOTALL)
_FILLER = b" \t\r\n\0\x1a"  # that writers leave after the last row


class PlyHeader(NamedTuple):
    lines: list[str]  # in ASCII, with single spaces
    counts: dict[str, int]  # of each element's rows
    encoding: str
    size: int  # in bytes


class _WithHeader(io.BufferedReader):
    """A file's body after another header, which plyfile can still map into memory."""

    def __init__(self, path: Path, header: bytes, body_start: int) -> None:
        super().__init__(io.FileIO(str(path)))
        self._header = io.BytesIO(header)
        self.seek(body_start)

    def read(self, size: int | None = -1) -> bytes:
        return self._header.read(size) or super().read(size)


def begins_as_ply(start: bytes) -> bool:
    return start.decode(json.detect_encoding(start), "replace").split()[:1] == ["ply"]


def read_ply_header(path: Path) -> PlyHeader:
    """Raises ValueError with the cause."""
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
    if not begins_as_ply(start):
        raise ValueError("it does not begin as a .ply file does")
    encoding = json.detect_encoding(start)  # which suits any text that begins in ASCII
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    if (found := _HEADER.match(start.decode(encoding, errors))) is None:
        raise ValueError("it is cut short or damaged, as its header has no end_header line")
    plain = re.sub(r"[^\S\r\n]", " ", found[0]).encode("ascii", "replace").decode()
    lines = [line.split() for line in re.split(r"[\r\n]", plain) if line.strip()]
    counts: dict[str, int] = {}
    for words in (words for words in lines if words[0] == "element"):
        if len(words) != 3 or not words[2].isdigit():
            raise ValueError(f"it has no count of rows in the line {' '.join(words)!r:.80}")
        counts[words[1]] = max(int(words[2]), counts.get(words[1], 0))
    size = len(found[0].encode(encoding, errors))
    return PlyHeader(list(map(" ".join, lines)), counts, encoding, size)


def read_ply_elements(path: Path, most_rows: int) -> PlyData:
    """Raises ValueError with the cause. By itself, plyfile allocates whatever a header asks for."""
    require("plyfile")
    from plyfile import PlyParseError

    header = read_ply_header(path)
    most = max(header.counts.values(), default=0)
    if most > path.stat().st_size:
        raise ValueError("it is cut short, and promises more records than it holds")
    if most > most_rows:
        raise ValueError(f"it has more than {most_rows:,} records, which is the limit")
    try:
        with warnings.catch_warnings(action="ignore"):  # numpy's, on a row that ends early
            read = _read_text if "format ascii 1.0" in header.lines else _read_binary
            return read(path, header)
    except (PlyParseError, OverflowError) as error:
        raise ValueError(f"it is cut short or damaged ({error})") from error


def _read_text(path: Path, header: PlyHeader) -> PlyData:
    from plyfile import PlyData

    text = path.read_bytes().decode(header.encoding, "replace")
    body = _HEADER.sub("", text, count=1).rstrip(_FILLER.decode())
    rows = [row for row in body.splitlines() if row.strip()]
    if (odd := next((row for row in rows if "," in row or ";" in row), None)) is not None:
        raise ValueError(
            f"it has commas or semicolons in the row {odd!r:.60}, where a PLY has decimal points "
            "and spaces"
        )
    if len(rows) > (declared := sum(header.counts.values())):
        raise ValueError(f"it has {len(rows):,} rows, more than the {declared:,} in its header")
    return PlyData.read(io.StringIO("\n".join([*header.lines, *rows, ""])))


def _read_binary(path: Path, header: PlyHeader) -> PlyData:
    from plyfile import PlyData

    if not header.encoding.startswith("utf-8"):
        raise ValueError("it is a binary PLY that was saved as text, which destroys its numbers")
    with _WithHeader(path, "\n".join([*header.lines, ""]).encode(), header.size) as stream:
        ply = PlyData.read(stream)
        rest = stream.read(_HEADER_BYTES)
    row_bytes = min((element.data.itemsize for element in ply if element.count), default=1)
    if len(rest) >= row_bytes and rest.strip(_FILLER):
        declared = sum(header.counts.values())
        raise ValueError(f"it has more rows than the {declared:,} in its header")
    return ply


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
