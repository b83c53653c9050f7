"""The segments of a JPEG file: whether its data fits its header, and dropping its metadata.

libjpeg only warns when data runs out or is left over, and Pillow discards its warnings.
"""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image

Box = tuple[float, float, float, float]

_START, _END = b"\xff\xd8", b"\xff\xd9"
_END_OF_IMAGE, _START_OF_SCAN, _JFIF, _ADOBE, _COMMENT = 0xD9, 0xDA, 0xE0, 0xEE, 0xFE
_APPLICATIONS = range(0xE0, 0xF0)
_ARITHMETIC_FRAMES = (0xC9, 0xCA)
_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")  # that has a length, or ends the image
_RESTART = re.compile(rb"\xff[\xd0-\xd7]")
_FILLER = bytes(range(3, 255, 4))
_SPARE = 16  # a header is false if the last 1/16 of the data is not needed
_LEAST_SPARE = 32  # bytes


class _Segment(NamedTuple):
    marker: int
    start: int
    coded: int  # where its entropy-coded data starts; only a scan has any
    end: int


def decode(content: bytes, least: tuple[int, int] | None) -> tuple[Image.Image, Box | None]:
    """The picture, shrunk while decoding to no less than `least`, and the box that it fills."""
    segments, stream = list(_segments(content)), io.BytesIO(content)
    image = Image.open(stream, formats=["JPEG"])
    draft = None if least is None else image.draft(None, least)
    scan = next((s for s in segments if s.marker == _START_OF_SCAN), None)
    if scan is None:
        raise ValueError("it holds no picture")
    spare = content[scan.end - (scan.end - scan.coded) // _SPARE : scan.end]
    # Pillow reads this much at a time, and stops once it has every row. A progressive picture has
    # none until the file's end, so data that is left over in one goes unnoticed.
    image.decodermaxblock = first_read = scan.end - len(spare)
    image.load()
    padding = len(set(spare)) < _LEAST_SPARE // 4
    if stream.tell() == first_read and len(spare) >= _LEAST_SPARE and not padding:
        raise ValueError("it holds more than the size in its header")
    if _has_flat_grey(image) and _runs_out(content, segments):
        raise ValueError("its data ends before it fills the size in its header")
    return image, draft[1] if draft else None


def without_metadata(content: bytes) -> bytes:
    """The same coded pixels, and nothing else: no EXIF, XMP, comment, thumbnail or trailer."""
    kept = [_START]
    for marker, start, _, end in _segments(content):
        data = content[start + 4 : end]
        # These two tell a decoder whether the channels are YCbCr or RGB.
        if marker == _JFIF and data.startswith(b"JFIF\0") and len(data) >= 14:
            kept.append(b"\xff\xe0\x00\x10" + data[:12] + bytes(2))
        elif marker == _ADOBE and data.startswith(b"Adobe") and len(data) >= 12:
            kept.append(b"\xff\xee\x00\x0e" + data[:12])
        elif marker != _COMMENT and marker not in _APPLICATIONS:
            kept.append(content[start:end])
    return b"".join([*kept, _END])


def _segments(content: bytes) -> Iterator[_Segment]:
    """Those of the first picture, between its start and end markers."""
    found = _MARKER.search(content)
    while found and (marker := found[0][1]) != _END_OF_IMAGE:
        start = found.start()
        coded = end = start + 2 + int.from_bytes(content[start + 2 : start + 4])
        found = _MARKER.search(content, coded)
        if marker == _START_OF_SCAN:
            end = found.start() if found else len(content)
        yield _Segment(marker, start, coded, end)


def _has_flat_grey(image: Image.Image) -> bool:
    """Whether the last pixel, or a run of blocks, is the grey that libjpeg gives lost data."""
    last = np.array(image.getpixel((image.width - 1, image.height - 1)))
    if (np.abs(last - 127.5) < 1).all():
        return True
    size = max(1, image.width // 8), max(1, image.height // 8)
    samples = np.atleast_3d(np.asarray(image.resize(size, Image.Resampling.NEAREST)))
    grey = np.logical_and.reduce([(band == 127) | (band == 128) for band in samples.T]).T
    return bytes([True] * 4) in grey.tobytes()


def _runs_out(content: bytes, segments: list[_Segment]) -> bool:
    """Bytes put after each stretch of coded data change the picture only if it wanted more."""
    if any(segment.marker in _ARITHMETIC_FRAMES for segment in segments):
        return False  # an arithmetic decoder reads past the end of whole data too
    parts = [_START]
    for marker, start, coded, end in segments:
        parts.append(content[start:coded])
        if marker == _START_OF_SCAN:
            data, count = _RESTART.subn(lambda restart: _FILLER + restart[0], content[coded:end])
            # Whole stretches may be missing, so one more follows, with the next restart marker.
            parts += [data, _FILLER, bytes([0xFF, 0xD0 + count % 8]), _FILLER]
    return _coarse_pixels(content) != _coarse_pixels(b"".join([*parts, _END]))


def _coarse_pixels(content: bytes) -> bytes:
    with Image.open(io.BytesIO(content), formats=["JPEG"]) as image:
        image.draft(None, (1, 1))
        return image.tobytes()
