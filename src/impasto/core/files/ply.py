"""The PLY container, read without trusting its header, and however an editor saved it.

plyfile is under the GPL, and trimesh's reader holds the whole file in memory. So neither is used.
"""

import json
import mmap
import re
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Rows = NDArray[Any]  # structured, with a field for each property

_HEADER_BYTES = 65536
_ROWS_AT_ONCE = 1 << 16
_HEADER = re.compile(r"\s*ply\s(?:.*?[\r\n])?[ \t]*end_header[ \t]*(?:\r\n|\r|\n|\Z)", re.DOTALL)
_FILLER = b" \t\r\n\0\x1a"  # that writers leave after the last row
_BYTE_ORDERS: dict[str, Literal["=", "<", ">"]] = {
    "ascii": "=",
    "binary_little_endian": "<",
    "binary_big_endian": ">",
}
_TYPE_NAMES = {
    "int8": "char",
    "uint8": "uchar",
    "int16": "short",
    "uint16": "ushort",
    "int32": "int",
    "uint32": "uint",
    "float32": "float",
    "float64": "double",
}
# Some writers use NumPy's codes, such as f4.
_TYPES = {n: kind for kind, old in _TYPE_NAMES.items() for n in (kind, old, np.dtype(kind).str[1:])}


class Property(NamedTuple):
    name: str
    kind: np.dtype[Any]
    length_kind: np.dtype[Any] | None = None  # if it is a list


@dataclass
class Element:
    count: int
    properties: list[Property] = field(default_factory=list)

    @property
    def dtype(self) -> np.dtype[Any]:
        """Lists are left out, since nothing here has a use for one."""
        return np.dtype([(name, kind) for name, kind, length in self.properties if length is None])

    @property
    def has_lists(self) -> bool:
        return any(length is not None for *_, length in self.properties)


class PlyHeader(NamedTuple):
    elements: dict[str, Element]
    comments: list[str]  # in ASCII, with single spaces
    is_text: bool
    encoding: str
    size: int  # in bytes


class Ply(NamedTuple):
    elements: dict[str, Rows]  # a binary one is mapped, and so is not read until it is used
    comments: list[str]


def encode_ply(elements: Mapping[str, Rows], comments: Sequence[str] = ()) -> bytes:
    lines = ["ply", "format binary_little_endian 1.0", *(f"comment {text}" for text in comments)]
    for name, rows in elements.items():
        lines.append(f"element {name} {len(rows)}")
        lines += [f"property {_TYPE_NAMES[rows[own].dtype.name]} {own}" for own in fields_of(rows)]
    bodies = (np.asarray(rows, rows.dtype.newbyteorder("<")) for rows in elements.values())
    return b"".join(["\n".join([*lines, "end_header\n"]).encode(), *(b.tobytes() for b in bodies)])


def fields_of(rows: Rows) -> tuple[str, ...]:
    return rows.dtype.names or ()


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
    lines = [line.split() for line in re.split(r"[\r\n]", plain) if line.strip()][1:-1]
    comments = [" ".join(words[1:]) for words in lines if words[0] == "comment"]
    match [words for words in lines if words[0] not in ("comment", "obj_info")]:
        case [["format", form, "1.0"], *declarations] if form in _BYTE_ORDERS:
            elements = _elements(declarations, _BYTE_ORDERS[form])
        case _:
            raise ValueError("it is damaged, as its header names no format that a PLY can have")
    size = len(found[0].encode(encoding, errors))
    return PlyHeader(elements, comments, form == "ascii", encoding, size)


def _elements(declarations: list[list[str]], order: Literal["=", "<", ">"]) -> dict[str, Element]:
    kinds = {name: np.dtype(kind).newbyteorder(order) for name, kind in _TYPES.items()}
    lengths = {name: kind for name, kind in kinds.items() if kind.kind != "f"}
    elements: dict[str, Element] = {}
    properties: list[Property] = []
    for words in declarations:
        line = f"{' '.join(words)!r:.80}"
        match words:
            case ["element", name, count] if count.isdigit():
                if name in elements:
                    raise ValueError(f"it is damaged, as it has two elements named {name!r:.80}")
                elements[name] = Element(int(count), properties := [])
            case ["element", *_]:
                raise ValueError(f"it has no count of rows in the line {line}")
            case ["property", kind, name] if elements and kind in kinds:
                properties.append(Property(name, kinds[kind]))
            case ["property", "list", length, kind, name] if length in lengths and kind in kinds:
                properties.append(Property(name, kinds[kind], lengths[length]))
            case _:
                raise ValueError(f"it is damaged, as its header has the line {line}")
    return elements


def read_ply(path: Path, most_rows: int) -> Ply:
    """Raises ValueError with the cause."""
    header = read_ply_header(path)
    most = max((element.count for element in header.elements.values()), default=0)
    if most > path.stat().st_size:
        raise ValueError("it is cut short, and promises more records than it holds")
    if most > most_rows:
        raise ValueError(f"it has more than {most_rows:,} records, which is the limit")
    return Ply((_read_text if header.is_text else _read_binary)(path, header), header.comments)


def _read_text(path: Path, header: PlyHeader) -> dict[str, Rows]:
    text = path.read_bytes().decode(header.encoding, "replace")
    body = _HEADER.sub("", text, count=1).rstrip(_FILLER.decode())
    lines = [line for line in body.splitlines() if line.strip()]
    if (odd := next((line for line in lines if "," in line or ";" in line), None)) is not None:
        raise ValueError(
            f"it has commas or semicolons in the row {odd!r:.60}, where a PLY has decimal points "
            "and spaces"
        )
    if len(lines) > (declared := _declared(header)):
        raise ValueError(f"it has {len(lines):,} rows, more than the {declared:,} in its header")
    if len(lines) < declared:
        raise ValueError(f"it is cut short, with {len(lines):,} of its {declared:,} rows")
    elements, first = {}, 0
    for name, element in header.elements.items():
        own, first = lines[first : first + element.count], first + element.count
        try:
            elements[name] = _parsed(own, element)
        except (ValueError, IndexError) as error:
            cause = str(error).partition("; use")[0]  # the rest is advice to programmers
            raise ValueError(f"it is cut short or damaged ({cause:.200})") from error
    return elements


def _parsed(lines: list[str], element: Element) -> Rows:
    if element.has_lists:
        lines = [_without_lists(line, element) for line in lines]
    if not lines or not element.dtype.names:
        return np.zeros(len(lines), element.dtype)
    with warnings.catch_warnings(action="ignore"):  # numpy's, on a number too large for float32
        return np.loadtxt(lines, element.dtype, comments=None, ndmin=1)


def _without_lists(line: str, element: Element) -> str:
    words, kept, place = line.split(), [], 0
    for _, _, length in element.properties:
        if length is None:
            kept.append(words[place])
        place += 1 if length is None else 1 + abs(int(words[place]))
    if place != len(words):
        raise ValueError(f"the row {line!r:.60} has the wrong length")
    return " ".join(kept)


def _read_binary(path: Path, header: PlyHeader) -> dict[str, Rows]:
    if not header.encoding.startswith("utf-8"):
        raise ValueError("it is a binary PLY that was saved as text, which destroys its numbers")
    elements: dict[str, Rows] = {}
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as body:
        body.seek(header.size)
        for name, element in header.elements.items():
            if element.has_lists:
                elements[name] = _uneven_rows(body, element)
            elif size := element.count * element.dtype.itemsize:
                start = _skip(body, size)
                elements[name] = np.memmap(path, element.dtype, "c", start, (element.count,))
            else:
                elements[name] = np.zeros(element.count, element.dtype)
        rest = body.read(_HEADER_BYTES)
    row_bytes = min((rows.itemsize for rows in elements.values() if rows.nbytes), default=1)
    if len(rest) >= row_bytes and rest.strip(_FILLER):
        raise ValueError(f"it has more rows than the {_declared(header):,} in its header")
    return elements


def _uneven_rows(body: mmap.mmap, element: Element) -> Rows:
    """Where a row starts depends on the lists before it, so they are read one by one."""
    kept = bytearray()
    for _ in range(element.count):
        for _, kind, length in element.properties:
            if length is None:
                kept += body[_skip(body, kind.itemsize) : body.tell()]
            else:
                count = np.frombuffer(body[_skip(body, length.itemsize) : body.tell()], length)
                _skip(body, count.item() * kind.itemsize)
    return np.frombuffer(kept, element.dtype) if kept else np.zeros(element.count, element.dtype)


def _skip(body: mmap.mmap, size: int) -> int:
    """Returns where it was."""
    if not 0 <= size <= len(body) - (start := body.tell()):
        raise ValueError("it is cut short or damaged, and ends before its last row")
    body.seek(start + size)
    return start


def _declared(header: PlyHeader) -> int:
    return sum(element.count for element in header.elements.values())


def chosen_rows(every: Rows, rows: NDArray[np.int64]) -> Rows:
    """They must be increasing. A mapped element is read here in pieces: through its mapping, the
    pages beside each row would become resident too."""
    if not isinstance(every, np.memmap):
        return every[rows]
    kept = np.empty(len(rows), every.dtype)
    for first in range(0, len(every), _ROWS_AT_ONCE):
        count, offset = min(_ROWS_AT_ONCE, len(every) - first), first * every.itemsize
        piece = np.fromfile(str(every.filename), every.dtype, count, offset=every.offset + offset)
        places = slice(*np.searchsorted(rows, [first, first + count]))
        piece.take(rows[places] - first, out=kept[places])
    return kept
