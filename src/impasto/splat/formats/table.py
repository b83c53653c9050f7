"""Every format, by the end of its name, and reading any of them."""

import json
import struct
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from impasto.core.errors import ImpastoError
from impasto.core.files.ply import begins_as_ply, read_ply, read_ply_header
from impasto.core.files.sidecar import read_sidecar
from impasto.core.options import SpzAxes
from impasto.splat.formats import (
    compressed_ply,
    dot_splat,
    gltf_reader,
    gltf_writer,
    i4d,
    ply,
    sog_reader,
    sog_writer,
    spz,
    streamed_sog,
)
from impasto.splat.formats.file import (
    MAX_GAUSSIANS,
    Choice,
    FormatError,
    Packing,
    SplatFile,
    unsound_note,
    with_finite_limits,
)
from impasto.splat.formats.ply_container import with_comments

Reader = Callable[[Path, Packing], SplatFile]


@dataclass(frozen=True)
class Format:
    encode: Callable[[SplatFile, Packing], bytes]  # of sound rows alone
    read: Reader
    most_degree: int = 3
    adjustable: bool = False  # whether coarseness changes its size
    upright: bool = False  # whether its specification says which way is up
    lossless: bool = False


def _read_ply(path: Path, packing: Packing, choose: Choice | None = None) -> SplatFile:
    declared = read_ply_header(path).elements
    names = [own.name for element in declared.values() for own in element.properties]
    if "face" in declared and declared["face"].count and "f_dc_0" not in names:
        raise FormatError("it is a mesh")  # whose faces would be read slowly, one by one
    file = read_ply(path, MAX_GAUSSIANS)
    if "vertex" not in file.elements:
        raise FormatError("it has no vertices")
    if "chunk" in file.elements:
        return _chosen(with_comments(file, compressed_ply.decode(file)), choose)
    return ply.decode(file, choose)


def _read_json(path: Path, packing: Packing) -> SplatFile:
    is_streamed = path.name.lower().endswith(streamed_sog.INDEX)
    return (streamed_sog.read if is_streamed else sog_reader.read_loose)(path, packing)


def _chosen(file: SplatFile, choose: Choice | None) -> SplatFile:
    return file if choose is None else file.of_rows(choose(len(file.gaussians.means)))


FORMATS = {
    ".compressed.ply": Format(compressed_ply.encode, _read_ply),
    ".ply": Format(ply.encode, _read_ply, lossless=True),
    ".splat": Format(dot_splat.encode, dot_splat.read, most_degree=0),
    ".spz": Format(partial(spz.encode, labelled=True), spz.read, adjustable=True, upright=True),
    ".sog": Format(sog_writer.encode, sog_reader.read),
    ".glb": Format(gltf_writer.encode, gltf_reader.read, upright=True),
}
MOVING_FORMAT = Format(i4d.encode, i4d.read, adjustable=True)
_READERS: dict[str, Reader] = {suffix: known.read for suffix, known in FORMATS.items()}
_READERS |= {".gltf": gltf_reader.read, ".json": _read_json, i4d.SUFFIX: i4d.read}
_SIGNATURES = {
    ".spz": (spz.GZIP_MAGIC + b"\x08", spz.MAGIC),
    ".sog": (b"PK\x03\x04",),
    ".glb": (gltf_writer.MAGIC,),
    i4d.SUFFIX: (i4d.MAGIC,),
}
# What a damaged header, or JSON of the wrong shape, makes the parsers and their libraries raise.
# SOG and glTF have no msgspec schema, which would also refuse a fault in a part that is not read.
_DAMAGE = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    ArithmeticError,
    RuntimeError,
    EOFError,
)
_DAMAGE_IN_ARCHIVES = (struct.error, zlib.error, zipfile.BadZipFile, Image.DecompressionBombError)


def sog_in(folder: Path) -> Path | None:
    """The index of an unzipped or a streamed SOG."""
    return next(filter(Path.is_file, (folder / sog_writer.META, folder / streamed_sog.INDEX)), None)


def read_splat_file(
    path: Path, spz_axes: SpzAxes = "rub", choose: Choice | None = None
) -> SplatFile:
    """Every row, sound or not, or those chosen. Of a binary PLY, no others are held."""
    path = sog_in(path) or path
    suffix = path.suffix.lower()
    if suffix not in _READERS or not path.is_file():
        raise ImpastoError(
            f"{path} is not a splat file. impasto reads {', '.join(FORMATS)}, .gltf, {i4d.SUFFIX}, "
            "and the meta.json or lod-meta.json of a SOG in a folder."
        )
    try:
        _check_signature(path, suffix)
        with np.errstate(all="ignore"):
            packing = Packing(spz_axes=spz_axes)
            if suffix == ".ply":
                file = _read_ply(path, packing, choose)
            else:
                file = _chosen(_READERS[suffix](path, packing), choose)
        file = replace(file, gaussians=with_finite_limits(file.gaussians))
        file = _noting_unsound(file, whole=choose is None)
    except (OSError, *_DAMAGE, *_DAMAGE_IN_ARCHIVES) as error:
        raise ImpastoError(
            f"Cannot read {path}: {_cause(error)}. Copy it again, or export it again as splats."
        ) from error
    if (capture_transform := read_sidecar(path)) is None:
        return file
    return replace(
        file.scaled(capture_transform.scale),
        offset=capture_transform.offset,
        rotation=capture_transform.rotation,
        unit=capture_transform.unit,
    )


def _check_signature(path: Path, suffix: str) -> None:
    with path.open("rb") as file:
        start = file.read(64)
    found = next((name for name, marks in _SIGNATURES.items() if start.startswith(marks)), None)
    found = ".ply" if begins_as_ply(start) else found
    if found not in (suffix, None):
        raise ImpastoError(f"{path} is named {suffix}, but holds a {found} file. Rename it.")
    if found is None and suffix in _SIGNATURES:
        raise FormatError(f"it does not begin as a {suffix} file does")


def _noting_unsound(file: SplatFile, *, whole: bool) -> SplatFile:
    sound = file.is_sound()
    if sound.all():
        return file
    if whole and not sound.any():
        raise FormatError("each of its Gaussians has a NaN, an infinity or a zero quaternion")
    return replace(file, notes=(*file.notes, unsound_note(int((~sound).sum()))))


def _cause(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, json.JSONDecodeError):
        return f"it is not valid JSON at line {error.lineno}, column {error.colno} ({error.msg})"
    if isinstance(error, msgspec.ValidationError):
        return f"it is damaged ({error})"
    if isinstance(error, UnicodeDecodeError):
        return "its text is neither UTF-8 nor UTF-16"
    if isinstance(error, KeyError):
        return f"it is damaged, as it has no {error!s:.80}"
    if isinstance(error, FormatError) or str(error).startswith("it "):
        return str(error)
    return f"it is cut short or damaged ({error!r:.100})"
