"""The standard 3DGS PLY: one vertex for each Gaussian, with its values before activation."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from plyfile import PlyData

from impasto.core.gaussians import Gaussians, take_rows
from impasto.splat.formats.file import FormatError, Packing, SplatFile
from impasto.splat.formats.ply_container import assemble, columns, records, rest_names, sh_from

_NORMALS = ["nx", "ny", "nz"]
_BEFORE_REST = ["x", "y", "z", *_NORMALS, "f_dc_0", "f_dc_1", "f_dc_2"]
_AFTER_REST = ["opacity", "scale_0", "scale_1", "scale_2", "rot_0", "rot_1", "rot_2", "rot_3"]


def encode(file: SplatFile, packing: Packing) -> bytes:
    return header(file, len(file.gaussians.means)) + vertices(file.gaussians).tobytes()


def header(file: SplatFile, count: int) -> bytes:
    """For `count` Gaussians like the file's."""
    empty = assemble(file, vertex=vertices(take_rows(file.gaussians, torch.arange(0))))
    return empty.replace(b"\nelement vertex 0\n", b"\nelement vertex %d\n" % count)


def vertices(gaussians: Gaussians) -> NDArray[Any]:
    means, log_scales, quats, opacity_logits, sh = gaussians
    rest = sh[:, 1:].transpose(1, 2).flatten(1)  # all red, then green, then blue
    parts = [means, torch.zeros_like(means), sh[:, 0], rest, opacity_logits[:, None]]
    table = torch.cat([*parts, log_scales, quats], dim=1).numpy(force=True)
    names = [*_BEFORE_REST, *(f"f_rest_{i}" for i in range(rest.shape[1])), *_AFTER_REST]
    return records(table, names, "<f4")


def decode(ply: PlyData) -> Gaussians:
    """Every row, sound or not. Fields may come in any order and type, with others beside."""
    rows = ply["vertex"].data if "vertex" in ply else np.zeros(0, [])
    rest = rest_names(rows)
    names = [name for name in (*_BEFORE_REST, *_AFTER_REST, *rest) if name not in _NORMALS]
    try:
        table = torch.from_numpy(columns(rows, names, np.float32))
    except FormatError as error:
        raise FormatError(f"{error}, so it is a point cloud, a mesh or a 2DGS file") from error
    means, dc, opacity, log_scales, quats, others = table.split([3, 3, 1, 3, 4, len(rest)], dim=1)
    sh = torch.from_numpy(sh_from(dc.numpy()[:, None], others.numpy()))
    return Gaussians._make(a.contiguous() for a in (means, log_scales, quats, opacity[:, 0], sh))
