"""Our own file for moving scenes: an SPZ of each Gaussian at its peak, after its motion.

A large one is in parts, in the order that they are needed, so it can play as it loads.
docs/formats.md describes it.
"""

import gzip
import io
import json
import struct
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import Annotated, Any, BinaryIO

import numpy as np
import torch
from msgspec import Meta, Struct

from impasto.core.files.schema import Finite, Finite3, Finite3x3, convert, to_builtins
from impasto.core.gaussians import concatenated
from impasto.splat.formats import quantising as q
from impasto.splat.formats import spz
from impasto.splat.formats.file import FormatError, Packing, SplatFile, framing_of
from impasto.splat.motion import LIVES_SHOWN, Motion

# A file of one part is also one of version 1, and says so.
SUFFIX, MAGIC, VERSION = ".i4d", b"I4DS", 2
MOST_PARTS, PART_ROWS = 16, 10_000  # the second is the least in any but the first
_HEADER = struct.Struct("<4sIII")  # the version, and the bytes of the description and the motion
_ROW_BYTES = 15
_PEAK_LEVELS, _FIRST_PEAK = 20_000, -1.0  # levels in the whole range
_LIFE_LEVELS, _WHOLE_LIFE = 16, 192  # levels in a doubling; that of a life as long as the range


class _Part(Struct):
    start: Finite  # no row of it shows before this
    motion: Annotated[int, Meta(ge=0)]  # these two are bytes
    gaussians: Annotated[int, Meta(ge=0)]


class _Description(Struct):
    times: tuple[Finite, Finite]
    step: float
    background: Finite3
    view: Finite3x3 | None
    parts: tuple[_Part, ...] = ()


def encode(file: SplatFile, packing: Packing) -> bytes:
    motion, gaussians = file.motion, file.gaussians
    if motion is None:
        raise FormatError(f"{SUFFIX} is for scenes that move")
    peak_levels = ((motion.peaks.double() - _FIRST_PEAK) * _PEAK_LEVELS).round().clamp(0, 65535)
    life_levels = (_WHOLE_LIFE + _LIFE_LEVELS * motion.lives.log2()).round().clamp(0, 255)
    peaks, lives = _timing(peak_levels, life_levels)
    # Moved along its line to the rounded peak, so that the line itself stays where it was.
    means = gaussians.means + (peaks - motion.peaks)[:, None] * motion.velocities
    step = q.position_step(gaussians.log_scales.numpy(), packing.coarseness)
    travels = (motion.velocities.double() * lives.clamp(max=1)[:, None] / step).round()
    signed = travels.clamp(1 - 2**31, 2**31 - 1).long().numpy()
    columns = [
        peak_levels.numpy().astype("<u2")[:, None],
        life_levels.numpy().astype("u1")[:, None],
        (signed << 1 ^ signed >> 63).astype("<u4", order="C"),
    ]
    table = np.hstack([column.view(np.uint8) for column in columns])
    still = replace(file, gaussians=gaussians._replace(means=means))
    starts, blocks = peaks - LIVES_SHOWN * lives, []
    parts: list[_Part] = []
    for rows in _in_parts(q.space_order(gaussians), starts):
        blocks.append(gzip.compress(table[rows.numpy()].T.tobytes(), 6, mtime=0))
        blocks.append(spz.encode(still, replace(packing, spz_axes="ply"), rows, step))
        parts.append(_Part(float(starts[rows].min()) if parts else 0.0, *map(len, blocks[-2:])))

    view: Any = None if file.framing is None else tuple(vars(file.framing).values())
    fields = _Description(motion.time_range, step, file.background, view, tuple(parts))
    description = json.dumps(to_builtins(fields)).encode()
    header = _HEADER.pack(MAGIC, min(VERSION, len(parts)), len(description), len(blocks[0]))
    return b"".join([header, description, *blocks])


def _in_parts(order: torch.Tensor, starts: torch.Tensor) -> list[torch.Tensor]:
    """All that shows at the start, and then the rest as it appears. Each part keeps that order."""
    later = int((starts > 0).sum())
    count = min(MOST_PARTS - 1, later // PART_ROWS) if later < len(order) else 0
    if count == 0:
        return [order]
    appearing = starts[order].argsort(stable=True)
    parts = appearing[:-later], *appearing[-later:].tensor_split(count)
    return [order[part.sort().values] for part in parts]


def part_ends(content: bytes) -> list[int]:
    """The bytes that a player needs for the first part, for the first two, and so on."""
    _, fields = _head(raw := io.BytesIO(content))
    return [raw.tell() + end for end in accumulate(p.motion + p.gaussians for p in fields.parts)]


def read(path: Path, packing: Packing) -> SplatFile:
    with path.open("rb") as raw:
        return decode(raw)


def decode(raw: BinaryIO) -> SplatFile:
    packed, fields = _head(raw)
    if not fields.times[0] < fields.times[1]:
        raise FormatError("its times are damaged")
    parts = [
        _decode_part(spz.take(raw, part.motion), io.BytesIO(spz.take(raw, part.gaussians)), fields)
        for part in fields.parts
    ] or [_decode_part(spz.take(raw, packed), raw, fields)]
    if len({still.gaussians.sh.shape[1] for still, _ in parts}) > 1:
        raise FormatError("its parts differ in their SH degree")
    return replace(
        parts[0][0],
        gaussians=concatenated([still.gaussians for still, _ in parts]),
        motion=Motion.joined([motion for _, motion in parts]),
        framing=framing_of(None if fields.view is None else np.array(fields.view)),
        background=tuple(np.clip(fields.background, 0, 1).tolist()),
    )


def _head(raw: BinaryIO) -> tuple[int, _Description]:
    """With the bytes of the first part's motion."""
    _, version, described, packed = _HEADER.unpack(spz.take(raw, _HEADER.size))
    if not 1 <= version <= VERSION:
        raise FormatError(f"it is version {version}, and this impasto reads up to {VERSION}")
    fields = convert(json.loads(spz.take(raw, described)), _Description)
    if version > 1 and not fields.parts:
        raise FormatError("it lists no parts")
    return packed, fields


def _decode_part(planes: bytes, raw: BinaryIO, fields: _Description) -> tuple[SplatFile, Motion]:
    still = spz.decode(raw, Packing(spz_axes="ply"))
    count = len(still.gaussians.means)
    with gzip.open(io.BytesIO(planes)) as source:
        table = np.frombuffer(spz.take(source, _ROW_BYTES * count), np.uint8)  # type: ignore[arg-type]
        if source.read(1):  # at the end, gzip also checks its sum
            raise FormatError("it has more motions than Gaussians")
    rows = table.reshape(_ROW_BYTES, count).T.astype(np.int64)
    peaks, lives = _timing(*map(torch.from_numpy, (rows[:, 0] | rows[:, 1] << 8, rows[:, 2])))
    folded = (rows[:, 3:].reshape(count, 3, 4) << [0, 8, 16, 24]).sum(axis=2)
    travels = torch.from_numpy((folded >> 1 ^ -(folded & 1)) * fields.step).float()
    return still, Motion(peaks, lives, travels / lives.clamp(max=1)[:, None], fields.times)


def _timing(peaks: torch.Tensor, lives: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    doublings = (lives.float() - _WHOLE_LIFE) / _LIFE_LEVELS
    return (_FIRST_PEAK + peaks.double() / _PEAK_LEVELS).float(), doublings.exp2()
