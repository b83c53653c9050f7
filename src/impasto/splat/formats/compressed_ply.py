"""PlayCanvas's compressed PLY: 16 bytes a Gaussian, as fractions of ranges that 256 share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from impasto.core.files.ply import Ply, fields_of
from impasto.core.gaussians import Gaussians, take_rows
from impasto.splat.formats import quantising as q
from impasto.splat.formats.file import (
    LOG_SCALE_LIMIT,
    FormatError,
    Packing,
    SplatFile,
    gaussians_of,
)
from impasto.splat.formats.ply_container import assemble, columns, records, rest_names, sh_from
from impasto.splat.sky.distance import is_distant

CHUNK = 256
_RANGED = (("x", "y", "z"), ("scale_x", "scale_y", "scale_z"), ("r", "g", "b"))
_RANGES = [f"{end}_{name}" for names in _RANGED for end in ("min", "max") for name in names]
_PACKED = ["packed_position", "packed_rotation", "packed_scale", "packed_color"]
_VECTOR_BITS, _ROTATION_BITS, _COLOUR_BITS = (11, 10, 11), (2, 10, 10, 10), (8, 8, 8, 8)


def _order(gaussians: Gaussians) -> Tensor:
    """A chunk's positions share one range, which the sky would stretch past use. So that comes
    last, and only the outermost of the others share its first chunk."""
    order = q.space_order(gaussians)
    means = gaussians.means[order]
    if len(means) == 0 or not (distant := is_distant(means)).any():
        return order
    ranks = (means - means.median(dim=0).values).norm(dim=1).argsort().argsort()
    return order[(ranks >= int((~distant).sum()) // CHUNK * CHUNK).byte().argsort(stable=True)]


def encode(file: SplatFile, packing: Packing) -> bytes:
    ordered = take_rows(file.gaussians, _order(file.gaussians))
    means, log_scales, quats, opacities, sh = q.arrays_of(ordered)
    starts, chunk_of = np.arange(0, len(means), CHUNK), np.arange(len(means)) // CHUNK
    ranges, parts = [], []
    for values in (means, log_scales, q.colours_of(sh)):
        low, high = np.minimum.reduceat(values, starts), np.maximum.reduceat(values, starts)
        ranges += [low, high]
        parts.append(q.fractions(values, low[chunk_of], high[chunk_of]))
    largest, others = q.smallest_three(quats)
    words = [
        _pack(parts[0], _VECTOR_BITS),
        _pack(np.column_stack([largest / 3, others / 2 + 0.5]), _ROTATION_BITS),
        _pack(parts[1], _VECTOR_BITS),
        _pack(np.column_stack([parts[2], opacities]), _COLOUR_BITS),
    ]
    elements = {
        "chunk": records(np.hstack(ranges), _RANGES, "<f4"),
        "vertex": records(np.column_stack(words), _PACKED, "<u4"),
    }
    if count := 3 * (sh.shape[1] - 1):
        rest = q.to_bytes(32 * sh[:, 1:].transpose(0, 2, 1).reshape(-1, count) + 127.5)
        elements["sh"] = records(rest, [f"f_rest_{index}" for index in range(count)], "u1")
    return assemble(file, **elements)


def decode(ply: Ply) -> Gaussians:
    words, chunks = columns(ply.elements["vertex"], _PACKED, np.uint32), ply.elements["chunk"]
    rest = ply.elements["sh"] if "sh" in ply.elements else np.zeros(len(words), [])
    if len(chunks) * CHUNK < len(words) or len(rest) != len(words):
        raise FormatError("its counts of chunks, vertices and SH do not agree")
    coloured = "min_r" in fields_of(chunks)  # older files' colours run from 0 to 1
    ranges = np.tile(np.repeat([0.0, 1.0], 3), (len(chunks), 3))
    ranges[:, : 12 + 6 * coloured] = columns(chunks, _RANGES[: 12 + 6 * coloured], np.float64)
    ranges[:, 6:12] = ranges[:, 6:12].clip(min=-LOG_SCALE_LIMIT)  # flat Gaussians reach −∞
    low, high = ranges.reshape(-1, 3, 2, 3)[np.arange(len(words)) // CHUNK].transpose(2, 1, 0, 3)
    turn, paint = _unpack(words[:, 1], _ROTATION_BITS), _unpack(words[:, 3], _COLOUR_BITS)
    parts = [_unpack(words[:, 0], _VECTOR_BITS), _unpack(words[:, 2], _VECTOR_BITS), paint[:, :3]]
    means, log_scales, colours = low + (high - low) * parts
    quats = q.from_smallest_three(np.rint(3 * turn[:, 0]).astype(int), 2 * turn[:, 1:] - 1)
    sh = sh_from(q.constant_sh(colours), (columns(rest, rest_names(rest), np.float32) - 127.5) / 32)
    return gaussians_of(means, log_scales, quats, q.logits_of(paint[:, 3]), sh)


def _fields(bits: Sequence[int]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each one's largest value and shift. The first is highest."""
    return (1 << np.array(bits)) - 1, 32 - np.cumsum(bits)


def _pack(fractions: q.Floats, bits: Sequence[int]) -> NDArray[Any]:
    tops, shifts = _fields(bits)
    words: NDArray[Any] = (np.rint(fractions.clip(0, 1) * tops).astype(np.int64) << shifts).sum(1)
    return words


def _unpack(words: NDArray[Any], bits: Sequence[int]) -> q.Floats:
    tops, shifts = _fields(bits)
    fractions: q.Floats = (words[:, None] >> shifts & tops) / tops
    return fractions
