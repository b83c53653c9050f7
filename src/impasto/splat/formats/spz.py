"""Niantic's SPZ: a byte or three for each value, then gzip (versions 2 and 3) or zstd (4)."""

import gzip
import io
import math
import struct
import zlib
from pathlib import Path
from typing import BinaryIO

import numpy as np
import zstandard
from torch import Tensor

from impasto.core.gaussians import Gaussians, sh_count, sh_degree_of, take_rows
from impasto.splat.formats import quantising as q
from impasto.splat.formats.file import (
    LOG_SCALE_LIMIT,
    FormatError,
    Packing,
    SplatFile,
    check_count,
    degree_notes,
    gaussians_of,
)
from impasto.splat.transform import transformed

MAGIC, GZIP_MAGIC = b"NGSP", b"\x1f\x8b"
_WRITTEN_VERSION = 3  # the one that most viewers open
_HEADER = struct.Struct("<4sIIBBBB")  # version, count, degree, fractional bits, flags, streams
_ANTIALIASED, _EXTENDED = 1, 2  # flags
_VERSION_4_HEADER_BYTES, _MOST_EXTENSION_BYTES = 32, 1 << 24
_RECORD = struct.Struct("<II")  # of an extension: its type, and the bytes that follow
_COORDINATE_SYSTEM = 0xADBE0003
# That extension's values, from 1. Each says where x, y and z point.
_SYSTEMS = (
    *("LDB", "RDB", "LUB", "RUB", "LDF", "RDF", "LUF", "RUF"),
    *("LFD", "RFD", "LFU", "RFU", "LBD", "RBD", "LBU", "RBU"),
)
_PLY_SYSTEM = "RDF"
_SYSTEM_OF = {"rub": "RUB", "ply": _PLY_SYSTEM}
_DIRECTIONS = dict(zip("RDFLUB", np.vstack([np.eye(3), -np.eye(3)]), strict=True))  # in a PLY
_LARGEST_SH = 1.0
# A byte holds log scales from −10 to 6. A longest axis must leave room below it for the others.
_SHORTEST, _LONGEST, _OUTLIERS = -9.0, 5.9, (0.05, 0.999)
COLOUR_SCALE = 0.15
SCALE_LEVELS, TURN_LEVELS, SH_LEVELS = 16, 511, 128  # in a unit of each
_LARGEST_POSITION = (1 << 23) - 1
_ROWS_AT_ONCE = 16384  # to stay in cache
# Each block of a stream has its own Huffman code. Neighbours share high bytes, so short ones pay.
_BLOCK_BYTES = (4096, 1 << 20, 4096, 1 << 20, 1 << 20, 1 << 20)
_ROTATION_SHIFTS = np.array([20, 10, 0])
# By coarseness: the steps of opacity, colour, scale, rotation and SH.
_STEPS = ((1, 1, 1, 1, 2), (8, 2, 2, 16, 8), (16, 3, 3, 32, 16), (16, 4, 4, 32, 32))


def encode(
    file: SplatFile,
    packing: Packing,
    order: Tensor | None = None,
    position_step: float | None = None,
    *,
    labelled: bool = False,
) -> bytes:
    """It holds only the rows in `order`, if that is given.

    If `labelled`, axes other than the specification's are named in an extension.
    """
    gaussians, extensions = _within_sh_range(file.gaussians, packing), b""
    if labelled and packing.spz_axes == "ply":
        system = struct.pack("<I", 1 + _SYSTEMS.index(_PLY_SYSTEM))
        extensions = _RECORD.pack(_COORDINATE_SYSTEM, len(system)) + system
    step = position_step or q.position_step(gaussians.log_scales.numpy(), packing.coarseness)
    bits = fractional_bits(gaussians.means.numpy(), step)
    order = q.space_order(gaussians) if order is None else order
    batches = order.split(_ROWS_AT_ONCE)
    streams = zip(
        *(_quantised(take_rows(gaussians, rows), bits, packing) for rows in batches), strict=True
    )

    flags = _ANTIALIASED * file.antialiased | _EXTENDED * bool(extensions)
    degree = sh_degree_of(gaussians)
    header = _HEADER.pack(MAGIC, _WRITTEN_VERSION, len(order), degree, bits, flags, 0)
    # These bytes seldom repeat except in runs, so other matches are slow and make it larger.
    packer = zlib.compressobj(wbits=31, memLevel=9, strategy=zlib.Z_RLE)
    parts = [packer.compress(header)]
    for stream, block in zip(map(b"".join, streams), _BLOCK_BYTES, strict=True):
        for start in range(0, len(stream), block):
            parts += [packer.compress(stream[start : start + block]), packer.flush(zlib.Z_BLOCK)]
    return b"".join([*parts, packer.compress(extensions), packer.flush()])


def fractional_bits(means: q.Floats, step: float) -> int:
    """As many as that step needs, but never so many that a position wraps."""
    reach = float(np.abs(means).max(initial=1e-30))
    if reach > _LARGEST_POSITION:
        raise FormatError(f"SPZ holds no coordinate beyond {_LARGEST_POSITION:,}")
    return max(0, min(math.ceil(-math.log2(step)), int(math.log2(_LARGEST_POSITION / reach)), 24))


def unit_for(gaussians: Gaussians, wanted: float = 1.0) -> float:
    """The power of ten, nearest to 1, of `wanted` units in which SPZ can hold these sizes."""
    longest = gaussians.log_scales.amax(dim=1).numpy(force=True) - math.log(wanted)
    low, high = np.nanquantile(longest.clip(-LOG_SCALE_LIMIT, LOG_SCALE_LIMIT), _OUTLIERS)
    least = math.ceil((high - _LONGEST) / math.log(10))
    most = math.floor((low - _SHORTEST) / math.log(10))
    return 10.0 ** (min(max(0, least), most) if least <= most else 0)


def _within_sh_range(gaussians: Gaussians, packing: Packing) -> Gaussians:
    """The colour that clipped SH usually added goes into the constant ones."""
    varying = gaussians.sh[:, 1:]
    if packing.usage is None or not (varying.abs() > _LARGEST_SH).any():
        return gaussians
    sh = gaussians.sh.clone()
    sh[:, 1:].clamp_(-_LARGEST_SH, _LARGEST_SH)
    sh[:, 0] += packing.usage().as_constant(varying - sh[:, 1:])
    return gaussians._replace(sh=sh)


def _quantised(gaussians: Gaussians, bits: int, packing: Packing) -> list[bytes]:
    # Both systems that are written are their own inverses.
    turned = _in_ply_axes(gaussians, _SYSTEM_OF[packing.spz_axes])
    means, log_scales, quats, opacities, sh = q.arrays_of(turned)
    opacity_step, colour_step, scale_step, turn_step, sh_step = _STEPS[packing.coarseness]
    positions = np.rint(means.astype(np.float64) * 2.0**bits).astype("<i4", order="C")
    largest, others = q.smallest_three(np.roll(quats, -1, axis=1))
    sizes = (
        (np.rint(TURN_LEVELS * np.abs(others) / turn_step) * turn_step)
        .clip(max=TURN_LEVELS)
        .astype(np.int64)
    )
    fields = sizes | ((others < 0) & (sizes > 0)) << 9
    streams = [
        positions.view(np.uint8).reshape(-1, 4)[:, :3],
        q.to_bytes(255 * opacities, opacity_step),
        q.to_bytes(255 * (COLOUR_SCALE * sh[:, 0] + 0.5), colour_step),
        q.to_bytes(SCALE_LEVELS * (log_scales + 10), scale_step),
        (largest << 30 | (fields << _ROTATION_SHIFTS).sum(axis=1)).astype("<u4"),
        q.to_bytes(SH_LEVELS * (sh[:, 1:] + 1), sh_step),
    ]
    return [stream.tobytes() for stream in streams]


def read(path: Path, packing: Packing) -> SplatFile:
    with path.open("rb") as raw:
        return decode(raw, packing)


def decode(raw: BinaryIO, packing: Packing) -> SplatFile:
    """From where the stream stands to its end."""
    start = raw.tell()
    zipped = raw.read(2) == GZIP_MAGIC
    raw.seek(start)
    source: BinaryIO = gzip.open(raw) if zipped else raw  # type: ignore[assignment]  # noqa: SIM115
    magic, version, count, degree, bits, flags, stored = _HEADER.unpack(take(source, _HEADER.size))
    if magic != MAGIC:
        raise FormatError("it is not an SPZ file")
    if version not in ((2, 3) if zipped else (4,)):
        raise FormatError(f"it is SPZ version {version}, and impasto reads 2 to 4")
    if degree > 4 or bits > 31:
        raise FormatError("its header is damaged")
    widths = [9, 1, 3, 3, 3 if version == 2 else 4, 3 * (sh_count(degree) - 1)]
    check_count(count, sum(widths))
    sizes = [count * width for width in widths]
    if zipped:
        parts = [take(source, size) for size in sizes]
        extensions = source.read(_MOST_EXTENSION_BYTES)  # at the end, gzip also checks its sum
    else:
        (table_start,) = struct.unpack("<I12x", take(raw, _VERSION_4_HEADER_BYTES - _HEADER.size))
        extensions = take(raw, table_start - _VERSION_4_HEADER_BYTES)
        parts = _unzstd(raw, stored, sizes)
    streams = [
        np.frombuffer(p, np.uint8).reshape(count, w) for p, w in zip(parts, widths, strict=True)
    ]
    named, notes = _system_in(extensions) if flags & _EXTENDED else None, degree_notes(degree)
    if packing.spz_axes == "ply" and named not in (None, _PLY_SYSTEM):
        notes += (f"It says that its axes are {named}, so --spz-axes was not used to read it.",)
    gaussians = _in_ply_axes(_dequantised(streams, bits), named or _SYSTEM_OF[packing.spz_axes])
    return SplatFile(gaussians, bool(flags & _ANTIALIASED), notes=notes)


def _system_in(extensions: bytes) -> str | None:
    records = io.BytesIO(extensions)
    while records.tell() < len(extensions):
        kind, size = _RECORD.unpack(take(records, _RECORD.size))
        payload = take(records, size)
        if kind == _COORDINATE_SYSTEM:
            (number,) = struct.unpack("<I", payload)
            if number > len(_SYSTEMS):
                raise FormatError(f"it is in coordinate system {number}, which SPZ does not define")
            return _SYSTEMS[number - 1] if number else None
    return None


def _in_ply_axes(gaussians: Gaussians, system: str) -> Gaussians:
    turn = np.column_stack([_DIRECTIONS[letter] for letter in system])
    return gaussians if system == _PLY_SYSTEM else transformed(gaussians, turn)


def take(source: BinaryIO, size: int) -> bytes:
    """In pieces, so that a false count allocates no more than the file holds."""
    found = io.BytesIO()
    while found.tell() < size:
        if not found.write(source.read(min(size - found.tell(), 1 << 24))):
            raise FormatError("it is cut short")
    return found.getvalue()


def _unzstd(raw: BinaryIO, stored: int, sizes: list[int]) -> list[bytes]:
    table = list(struct.iter_unpack("<QQ", take(raw, 16 * stored)))
    if [size for _, size in table] != [size for size in sizes if size]:
        raise FormatError("its table of streams does not match its header")
    unpacker = zstandard.ZstdDecompressor()
    try:
        parts = [take(unpacker.stream_reader(take(raw, packed)), size) for packed, size in table]
    except zstandard.ZstdError as error:
        raise FormatError(f"it is damaged ({error})") from error
    return parts + [b""] * (len(sizes) - len(parts))


def _dequantised(streams: list[q.Bytes], bits: int) -> Gaussians:
    positions, opacities, colours, scales, turns, rest = streams
    count = len(positions)
    padded = np.pad(positions.reshape(count, 3, 3), ((0, 0), (0, 0), (1, 0)))
    means = (padded.view("<i4")[..., 0] >> 8) / 2.0**bits
    if turns.shape[1] == 3:
        xyz = turns / 127.5 - 1
        xyzw = np.column_stack([xyz, np.sqrt(np.maximum(0, 1 - np.square(xyz).sum(axis=1)))])
    else:
        words = turns.view("<u4")
        fields = words >> _ROTATION_SHIFTS
        others = (fields & 511) / TURN_LEVELS * np.where(fields & 512, -1, 1)
        xyzw = q.from_smallest_three(words[:, 0] >> 30, others)
    sh = np.zeros((count, 1 + rest.shape[1] // 3, 3), np.float32)
    sh[:, 1:] = rest.reshape(sh[:, 1:].shape)
    sh -= SH_LEVELS
    sh /= SH_LEVELS
    sh[:, 0] = (colours / 255 - 0.5) / COLOUR_SCALE
    logits = q.logits_of(opacities[:, 0] / 255)
    return gaussians_of(means, scales / SCALE_LEVELS - 10, np.roll(xyzw, 1, axis=1), logits, sh)
