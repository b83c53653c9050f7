"""COLMAP's .bin files. Every count is checked against the bytes that remain before it is used."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from impasto.core.errors import ImpastoError
from impasto.data.files import read_bytes
from impasto.data.lenses import LENS_MODELS, UNUSABLE_REMEDY, Lens
from impasto.data.limits import MAX_PHOTOS, MAX_POINTS, require_at_most
from impasto.data.poses.colmap_records import DAMAGE_REMEDY, ImageRecord, Points

_COUNT = struct.Struct("<Q")
_LENS = struct.Struct("<IiQQ")
_IMAGE = struct.Struct("<I7dI")
_POINT = np.dtype([("id", "<u8"), ("position", "<f8", 3), ("colour", "u1", 3), ("error", "<f8")])
_KEYPOINT_BYTES = 24
_OBSERVATION_BYTES = 8


class _Cursor:
    def __init__(self, content: bytes) -> None:
        self.content = content
        self.offset = 0

    def take(self, layout: struct.Struct) -> tuple[Any, ...]:
        values = layout.unpack_from(self.content, self.offset)
        self.offset += layout.size
        return values

    def take_count(self, least_bytes_each: int) -> int:
        count: int = self.take(_COUNT)[0]
        if count * least_bytes_each > len(self.content) - self.offset:
            raise EOFError
        return count

    def take_name(self) -> str:
        start, end = self.offset, self.content.find(b"\0", self.offset)
        if end < 0:
            raise EOFError
        self.offset = end + 1
        return os.fsdecode(self.content[start:end])

    def skip_list(self, bytes_each: int) -> None:
        count = self.take_count(bytes_each)
        self.offset += count * bytes_each


@contextmanager
def _reading(path: Path) -> Iterator[_Cursor]:
    cursor = _Cursor(read_bytes(path))
    try:
        yield cursor
    except (struct.error, EOFError) as error:
        raise ImpastoError(
            f"{path} is cut short or damaged: it promises more records than it holds. "
            f"{DAMAGE_REMEDY}"
        ) from error
    if cursor.offset != len(cursor.content):
        raise ImpastoError(f"{path} is damaged: it runs on past its last record. {DAMAGE_REMEDY}")


def read_lenses(path: Path) -> dict[int, Lens]:
    lenses = {}
    with _reading(path) as cursor:
        for _ in range(cursor.take_count(_LENS.size)):
            lens_id, model_id, width, height = cursor.take(_LENS)
            if not 0 <= model_id < len(LENS_MODELS):
                raise ImpastoError(
                    f"{path}: camera {lens_id} has the unknown lens model {model_id}. "
                    f"{UNUSABLE_REMEDY}"
                )
            model = LENS_MODELS[model_id]
            parameters = cursor.take(struct.Struct(f"<{model.n_parameters}d"))
            lenses[lens_id] = Lens(model, width, height, parameters)
    return lenses


def read_images(path: Path) -> list[ImageRecord]:
    image_records = []
    with _reading(path) as cursor:
        count = cursor.take_count(_IMAGE.size)
        require_at_most(MAX_PHOTOS, count, "photos", path)
        for _ in range(count):
            _, *pose, lens_id = cursor.take(_IMAGE)
            image_records.append(ImageRecord(cursor.take_name(), lens_id, tuple(pose)))
            cursor.skip_list(_KEYPOINT_BYTES)
    return image_records


def read_points(path: Path) -> Points:
    packed = bytearray()
    with _reading(path) as cursor:
        count = cursor.take_count(_POINT.itemsize)
        require_at_most(MAX_POINTS, count, "points", path)
        for _ in range(count):
            start = cursor.offset
            cursor.offset += _POINT.itemsize
            packed += cursor.content[start : cursor.offset]
            cursor.skip_list(_OBSERVATION_BYTES)
    records = np.frombuffer(packed, dtype=_POINT)
    return Points(records["id"], records["position"], records["colour"])
