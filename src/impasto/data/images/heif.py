"""How a HEIF file says to turn its picture, which libheif does unasked and pillow-heif hides.

The file's EXIF need not agree with it. The boxes are those of ISO/IEC 23008-12.
"""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

# EXIF orientations, by whether the picture is first mirrored left to right, and then by its
# anticlockwise quarter turns.
_ORIENTATIONS = ((1, 8, 3, 6), (2, 5, 4, 7))


def orientation(path: Path) -> int:
    """The primary picture's `irot` and `imir` properties, as an EXIF orientation."""
    mirrored, turns = False, 0
    with path.open("rb") as file:
        for kind, data in _properties(file):
            if kind == b"irot":
                turns += int.from_bytes(data[:1]) & 3
            elif kind == b"imir":
                left_to_right = int.from_bytes(data[:1]) & 1
                # A mirror reverses the turns before it, and one from top to bottom adds two.
                mirrored, turns = not mirrored, (0 if left_to_right else 2) - turns
    return _ORIENTATIONS[mirrored][turns % 4]


def _properties(file: BinaryIO) -> Iterator[tuple[bytes, bytes]]:
    """The primary item's, in the order in which they apply."""
    meta = next((file.read(size) for kind, size in _boxes(file) if kind == b"meta"), b"")
    parts = dict(_children(meta[4:]))
    primary = int.from_bytes(parts.get(b"pitm", b"")[4:])
    groups = _children(parts.get(b"iprp", b""))
    properties = dict(enumerate(_children(dict(groups).get(b"ipco", b"")), start=1))
    for table in (data for kind, data in groups if kind == b"ipma" and len(data) >= 8):
        id_bytes, index_bytes = 4 if table[0] else 2, 2 if table[3] & 1 else 1
        rows = io.BytesIO(table[8:])
        while item := rows.read(id_bytes):
            for _ in range(int.from_bytes(rows.read(1))):
                # The top bit says whether the property is essential.
                index = int.from_bytes(rows.read(index_bytes)) % (1 << 8 * index_bytes - 1)
                if int.from_bytes(item) == primary and index in properties:
                    yield properties[index]


def _children(content: bytes) -> list[tuple[bytes, bytes]]:
    file = io.BytesIO(content)
    return [(kind, file.read(size)) for kind, size in _boxes(file)]


def _boxes(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """The type and size of each box's content, with `file` at that content."""
    length, place = file.seek(0, io.SEEK_END), file.seek(0)
    while len(head := file.read(8)) == 8:
        size = int.from_bytes(head[:4]) or length - place
        if size == 1:
            size = int.from_bytes(file.read(8))
        place = min(length, max(place + size, file.tell()))
        yield head[4:], place - file.tell()
        file.seek(place)
