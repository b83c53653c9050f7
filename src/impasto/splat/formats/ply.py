"""The standard 3DGS PLY: one vertex for each Gaussian, with its values before activation."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy
import torch
from numpy.typing import NDArray

from impasto.core.camera import Array
from impasto.core.files.ply import Ply, chosen_rows, fields_of
from impasto.core.gaussians import Gaussians, take_rows
from impasto.core.world_frame import FAR_FROM_ORIGIN
from impasto.splat.formats.file import Choice, FormatError, Packing, SplatFile, gaussians_of
from impasto.splat.formats.ply_container import (
    FRAMING,
    assemble,
    columns,
    comments_of,
    records,
    rest_names,
    sh_from,
    with_comments,
)

_NORMALS = ["nx", "ny", "nz"]
_ROWS_AT_ONCE = 1 << 16
_POSITION, _COLOUR = ["x", "y", "z"], ["f_dc_0", "f_dc_1", "f_dc_2"]
_SCALES, _QUAT = ["scale_0", "scale_1", "scale_2"], ["rot_0", "rot_1", "rot_2", "rot_3"]
_BEFORE_REST, _AFTER_REST = [*_POSITION, *_NORMALS, *_COLOUR], ["opacity", *_SCALES, *_QUAT]
_LINEAR_OPACITY = "opacity_linear"  # splat-transform's, which wins over a logit beside it
_FLAT = "splatrendermode: 2dgs"
_FIRST_ROWS = 4096  # which settle most questions about a file, so that the rest can stay unread
_MANY_OPACITIES = 100  # different ones; so many logits would not all fall between 0 and 1
_ON_A_MAP = 1e5  # no UTM or ECEF position is nearer to the origin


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


def decode(ply: Ply, choose: Choice | None = None) -> SplatFile:
    """Every row, sound or not, or those chosen. Fields may come in any order and type."""
    every, comments = ply.elements["vertex"], comments_of(ply)
    fields = set(fields_of(every))
    if fields >= set(_POSITION) and not fields & {_SCALES[0], _QUAT[0]}:
        raise FormatError("it is a point cloud, whose points have no scale or rotation")
    opacity = _LINEAR_OPACITY if _LINEAR_OPACITY in fields else "opacity"
    axes = _SCALES if _SCALES[2] in fields and _FLAT not in comments else _SCALES[:2]
    ours = any(comment.startswith(FRAMING) for comment in comments)
    activated = [] if ours or opacity == _LINEAR_OPACITY else _activated(every, axes)
    origin = np.zeros(3) if ours else _origin_of(every)
    rows = every if choose is None else chosen_rows(every, choose(len(every)).numpy())

    def decoded(part: NDArray[Any]) -> Gaussians:
        table = columns(part, [*_COLOUR, opacity, *_QUAT, *axes, *rest_names(part)], np.float32)
        colours, opacities, quats, scales, rest = np.split(table, [3, 4, 8, 8 + len(axes)], axis=1)
        if "opacities" in activated or opacity == _LINEAR_OPACITY:
            opacities = scipy.special.logit(opacities.clip(0, 1))
        scales = np.log(scales) if "scales" in activated else scales
        scales = np.pad(scales, ((0, 0), (0, 3 - len(axes))), constant_values=-np.inf)
        means = columns(part, _POSITION, np.float64 if origin.any() else np.float32) - origin
        return gaussians_of(means, scales, quats, opacities[:, 0], sh_from(colours[:, None], rest))

    # All at once, its copies would take several times the file's size.
    first = decoded(rows[:_ROWS_AT_ONCE])
    gaussians = Gaussians._make(array.new_empty(len(rows), *array.shape[1:]) for array in first)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = decoded(rows[start : start + _ROWS_AT_ONCE]) if start else first
        for whole, own in zip(gaussians, part, strict=True):
            whole[start : start + _ROWS_AT_ONCE] = own
    file = with_comments(ply, gaussians)
    if activated:
        note = f"Its {' and '.join(activated)} are stored after activation, and were converted."
        file = replace(file, notes=(*file.notes, note))
    return replace(file, offset=tuple(origin.tolist())) if origin.any() else file


def _activated(rows: NDArray[Any], axes: list[str]) -> list[str]:
    """Which of its opacities and scales are the values themselves, though the format says not."""
    for part in (rows[:_FIRST_ROWS], rows):
        table = columns(part, ["opacity", *axes], np.float32)
        opacities, scales = table[:, 0], table[:, 1:]
        if ((opacities < 0) | (opacities > 1)).any():
            return []
    if (scales > 0).any() and not (scales < 0).any():
        return ["opacities", "scales"]
    return ["opacities"] if len(np.unique(opacities)) >= _MANY_OPACITIES else []


def _origin_of(rows: NDArray[Any]) -> Array:
    """Zero unless the positions are geo-referenced, which float32 would round by half a metre."""
    positions = columns(rows[:_FIRST_ROWS], _POSITION, np.float64)
    positions = positions[np.isfinite(positions).all(axis=1)]
    if len(positions) == 0:
        return np.zeros(3)
    centre: Array = np.median(positions, axis=0).round()
    spread = np.median(np.abs(positions - centre).max(axis=1))
    far = np.abs(centre).max() > max(_ON_A_MAP, FAR_FROM_ORIGIN * spread)
    return centre if far else np.zeros(3)
