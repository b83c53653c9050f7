"""The standard 3DGS PLY: one vertex for each Gaussian, with its values before activation."""

import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from plyfile import PlyData, PlyElement, PlyParseError

from impasto.core.atomic import atomic_write
from impasto.core.camera import Array
from impasto.core.errors import ImpastoError
from impasto.core.frame import Vector
from impasto.core.framing import Framing, unit
from impasto.core.gaussians import MAX_SH_DEGREE, Gaussians, finite_rows, sh_count, take_rows

_MIP_COMMENT = "SplatRenderMode: mip"
_ANTIALIASED_COMMENTS = {_MIP_COMMENT.lower(), "antialiased 1"}
_OFFSET_COMMENT = "impasto offset:"
_FRAMING_COMMENT = "impasto eye, target and up:"
_UP_COMMENT = "vertical axis:"  # nerfstudio's
_NORMALS = ["nx", "ny", "nz"]
_NO_OFFSET = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class SplatFile:
    gaussians: Gaussians
    antialiased: bool = False
    offset: Vector = _NO_OFFSET  # add it to the means to get the capture's coordinates
    framing: Framing | None = None
    up: Array | None = None  # all that other programs' files say of that


def _field_names(coefficients: int) -> list[str]:
    counts = {"f_dc": 3, "f_rest": 3 * (coefficients - 1), "opacity": 0, "scale": 3, "rot": 4}
    names = ["x", "y", "z", *_NORMALS]
    for prefix, count in counts.items():
        names += [prefix] if prefix == "opacity" else [f"{prefix}_{i}" for i in range(count)]
    return names


def sound_rows(gaussians: Gaussians) -> Gaussians:
    """Without the rows that hold a NaN, an infinity or a zero quaternion."""
    sound = (gaussians.quats != 0).any(dim=1)
    for array in gaussians:
        sound &= finite_rows(array)
    return gaussians if sound.all() else take_rows(gaussians, sound)


def write_ply(path: Path, file: SplatFile) -> int:
    """Write the sound rows, and return how many there were."""
    means, log_scales, quats, opacity_logits, sh = sound_rows(file.gaussians)
    rest = sh[:, 1:].transpose(1, 2).flatten(1)  # all red, then green, then blue
    columns = [means, torch.zeros_like(means), sh[:, 0], rest, opacity_logits[:, None]]
    table = torch.cat([*columns, log_scales, quats], dim=1).numpy(force=True).astype("<f4")
    vertices = table.view([(name, "<f4") for name in _field_names(sh.shape[1])])[:, 0]
    comments = [_MIP_COMMENT] if file.antialiased else []
    if any(file.offset):
        comments.append(" ".join([_OFFSET_COMMENT, *map(repr, file.offset)]))
    if file.framing is not None:
        numbers = np.concatenate([file.framing.eye, file.framing.target, file.framing.up])
        comments.append(" ".join([_FRAMING_COMMENT, *(f"{number:.9g}" for number in numbers)]))
    ply = PlyData([PlyElement.describe(vertices, "vertex")], byte_order="<", comments=comments)
    with atomic_write(path) as stream:
        ply.write(stream)
    return len(vertices)


def read_ply(path: Path) -> SplatFile:
    """Read every row, sound or not. Fields may come in any order and type, with others beside."""
    ply = _parse(path)
    vertices = ply["vertex"].data if "vertex" in ply else np.zeros(0, [])
    present = vertices.dtype.names or ()
    rest = sum(name.startswith("f_rest_") for name in present)
    if rest not in [3 * (sh_count(degree) - 1) for degree in range(MAX_SH_DEGREE + 1)]:
        raise ImpastoError(
            f"{path} has {rest} f_rest fields, and SH of degree 0 to 3 have 0, 9, 24 or 45. "
            "Export it again with one of those degrees."
        )
    names = [name for name in _field_names(rest // 3 + 1) if name not in _NORMALS]
    if missing := [name for name in names if name not in present or vertices[name].dtype == object]:
        raise ImpastoError(
            f"{path} is not a standard 3D Gaussian splat: its vertices have no {missing[0]}. "
            "Give an uncompressed splat PLY, not a point cloud, a mesh or a 2DGS file."
        )
    with np.errstate(over="ignore"):
        table = torch.from_numpy(np.stack([vertices[name] for name in names], 1, dtype=np.float32))
    means, dc, others, opacity, log_scales, quats = table.split([3, 3, rest, 1, 3, 4], dim=1)
    sh = torch.cat([dc[:, None], others.reshape(len(table), 3, rest // 3).transpose(1, 2)], dim=1)
    arrays = (means, log_scales, quats, opacity[:, 0], sh)
    comments = [comment.strip().lower() for comment in ply.comments + ply["vertex"].comments]
    return SplatFile(
        Gaussians._make(array.contiguous() for array in arrays),
        bool(_ANTIALIASED_COMMENTS.intersection(comments)),
        _offset(path, comments),
        _framing(comments),
        np.array([0.0, 0, 1]) if f"{_UP_COMMENT} z" in comments else None,
    )


def _parse(path: Path) -> PlyData:
    try:
        with warnings.catch_warnings(action="ignore"):  # numpy's, on an empty line of a text file
            return PlyData.read(path)
    except OSError as error:
        raise ImpastoError(
            f"Cannot read {path}: {error.strerror or error}. Check the path."
        ) from error
    except (PlyParseError, ValueError, OverflowError, MemoryError) as error:
        raise ImpastoError(
            f"{path} is not a whole PLY file ({error}). Copy or export it again."
        ) from error


def _framing(comments: list[str]) -> Framing | None:
    """It is only a hint, so a damaged one is passed over."""
    for comment in comments:
        with suppress(ValueError), np.errstate(all="ignore"):
            if comment.startswith(_FRAMING_COMMENT):
                words = comment.removeprefix(_FRAMING_COMMENT).split()
                eye, target, up = np.array(words, float).reshape(3, 3)
                if (framing := Framing(eye, target, unit(up))).is_sound:
                    return framing
    return None


def _offset(path: Path, comments: list[str]) -> Vector:
    for comment in comments:
        if comment.startswith(_OFFSET_COMMENT):
            try:
                x, y, z = map(float, comment.removeprefix(_OFFSET_COMMENT).split())
            except ValueError as error:
                raise ImpastoError(
                    f"{path} has a damaged comment, {comment!r}. Export it again."
                ) from error
            return x, y, z
    return _NO_OFFSET
