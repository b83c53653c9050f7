"""Every format, by the end of its name, and reading any of them."""

import json
import struct
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from PIL import Image
from torch import Tensor

from impasto.core.errors import ImpastoError
from impasto.core.options import SpzAxes
from impasto.core.ply_files import keep_rows, read_ply_elements, read_ply_header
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
)
from impasto.splat.formats.file import (
    MAX_GAUSSIANS,
    FormatError,
    Packing,
    SplatFile,
    finite_numbers,
)
from impasto.splat.formats.ply_container import with_comments

Reader = Callable[[Path, Packing], SplatFile]
Choice = Callable[[int], Tensor]  # some rows, increasing, from the count of them all


@dataclass(frozen=True)
class Format:
    encode: Callable[[SplatFile, Packing], bytes]  # of sound rows alone
    read: Reader
    most_degree: int = 3
    adjustable: bool = False  # whether coarseness changes its size


def _read_ply(path: Path, packing: Packing, choose: Choice | None = None) -> SplatFile:
    if b"property list" in (header := read_ply_header(path)) and b"f_dc_0" not in header:
        raise FormatError("it is a mesh")  # whose faces plyfile would read slowly, one by one
    elements = read_ply_elements(path, MAX_GAUSSIANS)
    if "chunk" in elements:
        return _chosen(with_comments(elements, compressed_ply.decode(elements)), choose)
    if choose is not None and "vertex" in elements:
        keep_rows(elements["vertex"], choose(elements["vertex"].count).numpy())
    return with_comments(elements, ply.decode(elements))


def _chosen(file: SplatFile, choose: Choice | None) -> SplatFile:
    return file if choose is None else file.of_rows(choose(len(file.gaussians.means)))


FORMATS = {
    ".compressed.ply": Format(compressed_ply.encode, _read_ply),
    ".ply": Format(ply.encode, _read_ply),
    ".splat": Format(dot_splat.encode, dot_splat.read, most_degree=0),
    ".spz": Format(spz.encode, spz.read, adjustable=True),
    ".sog": Format(sog_writer.encode, sog_reader.read, adjustable=True),
    ".glb": Format(gltf_writer.encode, gltf_reader.read),
}
MOVING_FORMAT = Format(i4d.encode, i4d.read, adjustable=True)
_READERS: dict[str, Reader] = {suffix: known.read for suffix, known in FORMATS.items()}
_READERS |= {".gltf": gltf_reader.read, ".json": sog_reader.read_loose, i4d.SUFFIX: i4d.read}
_SIGNATURES = {
    ".ply": (b"ply\n", b"ply\r"),
    ".spz": (spz.GZIP_MAGIC + b"\x08", spz.MAGIC),
    ".sog": (b"PK\x03\x04",),
    ".glb": (gltf_writer.MAGIC,),
    i4d.SUFFIX: (i4d.MAGIC,),
}
# What a damaged header, or JSON of the wrong shape, makes the parsers and their libraries raise.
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


def sidecar_of(path: Path) -> Path:
    """Where a file's way back to the capture's coordinates is kept, if it has left them."""
    return path.with_name(f"{path.name}.offset.json")


def is_loose_sog(path: Path) -> bool:
    return (path / sog_writer.META).is_file()


def read_splat_file(
    path: Path, spz_axes: SpzAxes = "rub", choose: Choice | None = None
) -> SplatFile:
    """Every row, sound or not, or those chosen. Of a binary PLY, no others are held."""
    path = path / sog_writer.META if is_loose_sog(path) else path
    suffix = path.suffix.lower()
    if suffix not in _READERS or not path.is_file():
        raise ImpastoError(
            f"{path} is not a splat file. impasto reads {', '.join(FORMATS)}, .gltf, {i4d.SUFFIX}, "
            "and the meta.json of an unzipped SOG."
        )
    try:
        _check_signature(path, suffix)
        with np.errstate(all="ignore"):
            packing = Packing(spz_axes=spz_axes)
            if suffix == ".ply":
                file = _read_ply(path, packing, choose)
            else:
                file = _chosen(_READERS[suffix](path, packing), choose)
            return _with_sidecar(file, sidecar_of(path))
    except (OSError, *_DAMAGE, *_DAMAGE_IN_ARCHIVES) as error:
        raise ImpastoError(
            f"Cannot read {path}: {_cause(error)}. Copy it again, or export it again as splats."
        ) from error


def _check_signature(path: Path, suffix: str) -> None:
    with path.open("rb") as file:
        start = file.read(4)
    found = next((name for name, marks in _SIGNATURES.items() if start.startswith(marks)), None)
    if found not in (suffix, None):
        raise ImpastoError(f"{path} is named {suffix}, but holds a {found} file. Rename it.")
    if found is None and suffix in _SIGNATURES:
        raise FormatError(f"it does not begin as a {suffix} file does")


def _with_sidecar(file: SplatFile, sidecar: Path) -> SplatFile:
    if not sidecar.is_file():
        return file
    try:
        fields = json.loads(sidecar.read_bytes())
        offset = finite_numbers(fields["offset"], 3)
        rotation = finite_numbers(fields["rotation"], 3, 3) if "rotation" in fields else None
    except _DAMAGE as error:
        raise FormatError(f"{sidecar.name}, beside it, is damaged") from error
    return replace(file, offset=tuple(offset.tolist()), rotation=rotation)


def _cause(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, FormatError) or str(error).startswith("it "):
        return str(error)
    return f"it is cut short or damaged ({error!r:.100})"
