"""The chunks of a PNG file, for what Pillow does not read or cannot do without re-encoding."""

import io
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PICTURE = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")


def chunk(kind: bytes, data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


END = chunk(b"IEND", b"")


def code_points(path: Path) -> tuple[int, int, bool] | None:
    """The primaries, the transfer function and whether the range is full, from a cICP chunk."""
    with path.open("rb") as file:
        for kind, length in _chunks(file):
            if kind == b"IDAT":
                break
            if kind == b"cICP" and length == 4:
                primaries, transfer, _, full_range = file.read(4)
                return primaries, transfer, bool(full_range)
    return None


def without_metadata(content: bytes) -> bytes:
    """The same pixels, and nothing else."""
    file = io.BytesIO(content)
    kept = (chunk(kind, file.read(length)) for kind, length in _chunks(file) if kind in _PICTURE)
    return b"".join([_SIGNATURE, *kept, END])


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int]]:
    """The type and length of each before the last, with `file` at its data."""
    place = file.seek(len(_SIGNATURE))
    while len(head := file.read(8)) == 8 and head[4:] != b"IEND":
        length = int.from_bytes(head[:4])
        yield head[4:], length
        place = file.seek(place + 12 + length)
