"""Our own file for moving scenes: an SPZ of each Gaussian at its peak, after its motion.

docs/formats.md describes it.
"""

import gzip
import io
import json
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from msgspec import Struct

from impasto.core.files.schema import Finite, Finite3, Finite3x3, convert, to_builtins
from impasto.splat.formats import quantising as q
from impasto.splat.formats import spz
from impasto.splat.formats.file import FormatError, Packing, SplatFile, framing_of
from impasto.splat.motion import Motion

SUFFIX, MAGIC, VERSION = ".i4d", b"I4DS", 1
_HEADER = struct.Struct("<4sIII")  # the version, and the bytes of the description and the motion
_ROW_BYTES = 15
_PEAK_LEVELS, _FIRST_PEAK = 20_000, -1.0  # levels in the whole range
_LIFE_LEVELS, _WHOLE_LIFE = 16, 192  # levels in a doubling; that of a life as long as the range


class _Description(Struct):
    times: tuple[Finite, Finite]
    step: float
    background: Finite3
    view: Finite3x3 | None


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
    order = q.space_order(gaussians)
    planes = np.hstack([column.view(np.uint8) for column in columns])[order.numpy()].T
    packed = gzip.compress(planes.tobytes(), 6, mtime=0)

    view: Any = None if file.framing is None else tuple(vars(file.framing).values())
    fields = _Description(motion.time_range, step, file.background, view)
    description = json.dumps(to_builtins(fields)).encode()
    still = replace(file, gaussians=gaussians._replace(means=means))
    header = _HEADER.pack(MAGIC, VERSION, len(description), len(packed))
    return (
        header + description + packed + spz.encode(still, replace(packing, spz_axes="ply"), order)
    )


def read(path: Path, packing: Packing) -> SplatFile:
    with path.open("rb") as raw:
        return decode(raw)


def decode(raw: BinaryIO) -> SplatFile:
    _, version, described, packed = _HEADER.unpack(spz.take(raw, _HEADER.size))
    if version != VERSION:
        raise FormatError(f"it is version {version}, and this impasto reads {VERSION}")
    fields = convert(json.loads(spz.take(raw, described)), _Description)
    planes = spz.take(raw, packed)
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
    if not fields.times[0] < fields.times[1]:
        raise FormatError("its times are damaged")
    motion = Motion(peaks, lives, travels / lives.clamp(max=1)[:, None], fields.times)
    background = tuple(np.clip(fields.background, 0, 1).tolist())
    view = None if fields.view is None else np.array(fields.view)
    return replace(still, motion=motion, framing=framing_of(view), background=background)


def _timing(peaks: torch.Tensor, lives: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    doublings = (lives.float() - _WHOLE_LIFE) / _LIFE_LEVELS
    return (_FIRST_PEAK + peaks.double() / _PEAK_LEVELS).float(), doublings.exp2()
