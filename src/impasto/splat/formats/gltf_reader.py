"""GLB and glTF with KHR_gaussian_splatting. Every splat primitive of the scene is joined."""

import base64
import json
import struct
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import torch
from numpy.typing import NDArray

from impasto.core import srgb
from impasto.core.camera import Array, rotation_of
from impasto.core.gaussians import (
    MAX_SH_DEGREE,
    Gaussians,
    concatenated,
    sh_count,
    take_rows,
)
from impasto.splat.formats import quantising as q
from impasto.splat.formats.file import (
    FormatError,
    Packing,
    SplatFile,
    check_count,
    gaussians_of,
    read_beside,
)
from impasto.splat.formats.gltf_writer import (
    EXTENSION,
    FLOAT,
    HALF_TURN,
    MAGIC,
    POINTS,
    WIDTHS,
    sh_names,
)
from impasto.splat.transform import transformed

_TYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", FLOAT: "<f4"}
_UNDERSTOOD = {EXTENSION, "KHR_mesh_quantization"}
_SCALE = f"{EXTENSION}:SCALE"


def read(path: Path, packing: Packing) -> SplatFile:
    document = _Document(path)
    fields, notes = document.fields, set[str]()
    if unknown := set(fields.get("extensionsRequired", ())) - _UNDERSTOOD:
        raise FormatError(f"it needs the extension {min(unknown):.80}")
    every = [(p, matrix) for mesh, matrix in document.meshes() for p in mesh["primitives"]]
    placed = [(p, matrix) for p, matrix in every if EXTENSION in p.get("extensions", {})]
    if not placed:
        points = every and all(primitive.get("mode") == POINTS for primitive, _ in every)
        kind = "a point cloud" if points else "a mesh" if every else "empty"
        raise FormatError(f"it is {kind}, with no {EXTENSION} primitive")
    if len(placed) < len(every):
        notes.add("Left out its meshes and points, which are not splats.")
    for key in ("POSITION", "indices"):
        named = [(p["attributes"] | p).get(key) for p, _ in placed]
        check_count(sum(fields["accessors"][n]["count"] for n in named if n is not None), 4 * 14)
    # No length is negative, so such a file follows the drafts in which scales were logarithms.
    logarithmic = any((document.values(p["attributes"][_SCALE]) < 0).any() for p, _ in placed)
    if logarithmic:
        notes.add("Its scales are logarithms, as early writers stored them, and were converted.")
    parts = [
        _placed(_gaussians(document, primitive, notes, logarithmic=logarithmic), matrix)
        for primitive, matrix in placed
    ]
    joined = concatenated(parts)
    extras = fields.get("extras")
    antialiased = isinstance(extras, dict) and extras.get("antialiased") is True
    return SplatFile(joined, antialiased, notes=tuple(sorted(notes)))


class _Document:
    def __init__(self, path: Path) -> None:
        content, self._path = memoryview(path.read_bytes()), path
        text, self._binary = content, content[:0]
        if content[:4] == MAGIC:
            _, version, size, length = struct.unpack_from("<4sIII", content)
            if version != 2:
                raise FormatError(f"it is glTF version {version}, and impasto reads 2")
            if size > len(content):
                raise FormatError("it is cut short")
            text, self._binary = content[20 : 20 + length], content[28 + length : size]
        self.fields: dict[str, Any] = json.loads(bytes(text))
        self._buffer = cache(self._load_buffer)

    def meshes(self) -> Iterator[tuple[dict[str, Any], Array]]:
        """Each with its place in the scene."""
        fields, seen = self.fields, set()
        waiting = [
            (index, np.eye(4)) for index in fields["scenes"][fields.get("scene", 0)]["nodes"]
        ]
        for index, above in waiting:
            if index in seen:
                raise FormatError("its nodes do not form a tree")
            seen.add(index)
            node = fields["nodes"][index]
            matrix = above @ _matrix_of(node)
            waiting += [(child, matrix) for child in node.get("children", ())]
            if "mesh" in node:
                yield fields["meshes"][node["mesh"]], matrix

    def values(self, index: int) -> q.Floats:
        stored = self.stored(index)
        values = stored.astype(np.float32)
        if self.fields["accessors"][index].get("normalized"):
            return np.maximum(values / np.iinfo(stored.dtype).max, -1)
        return values

    def stored(self, index: int) -> NDArray[Any]:
        accessor = self.fields["accessors"][index]
        if "sparse" in accessor:
            raise FormatError("it has a sparse accessor")
        view = self.fields["bufferViews"][accessor["bufferView"]]
        kind = np.dtype(_TYPES[accessor["componentType"]])
        count, width, start = accessor["count"], WIDTHS[accessor["type"]], view.get("byteOffset", 0)
        content = self._buffer(view["buffer"])[start : start + view["byteLength"]]
        row_bytes, offset = width * kind.itemsize, accessor.get("byteOffset", 0)
        stride = view.get("byteStride") or row_bytes
        end = offset + (count - 1) * stride + row_bytes
        if min(stride, offset, count - 1) < 0 or end > len(content):
            raise FormatError("an accessor runs past the end of its data")
        return np.ndarray((count, width), kind, content, offset, (stride, kind.itemsize))

    def _load_buffer(self, index: int) -> memoryview:
        uri = self.fields["buffers"][index].get("uri")
        if uri is None:
            return self._binary
        if uri.startswith("data:"):
            return memoryview(base64.b64decode(uri.partition(",")[2]))
        return memoryview(read_beside(self._path, unquote(uri)))


def _matrix_of(node: dict[str, Any]) -> Array:
    if "matrix" in node:
        return np.array(node["matrix"], float).reshape(4, 4).T
    turn = rotation_of(np.roll(np.array(node.get("rotation", (0, 0, 0, 1)), float), 1))
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([turn * node.get("scale", 1), node.get("translation", (0, 0, 0))])
    return matrix


def _placed(gaussians: Gaussians, matrix: Array) -> Gaussians:
    scale = float(np.linalg.norm(matrix[:3, 0]))
    turn = matrix[:3, :3] / scale
    if not np.allclose(turn @ turn.T, np.eye(3), atol=1e-3):
        raise FormatError("a node stretches or shears its splats, which their SH cannot follow")
    return transformed(gaussians, HALF_TURN @ turn, HALF_TURN @ matrix[:3, 3], scale)


def _gaussians(
    document: _Document, primitive: dict[str, Any], notes: set[str], *, logarithmic: bool
) -> Gaussians:
    attributes, style = primitive["attributes"], primitive["extensions"][EXTENSION]
    means = document.values(attributes["POSITION"])

    def values(name: str, width: int) -> q.Floats:
        return document.values(attributes[name]).reshape(len(means), width)

    degrees = [d for d in range(MAX_SH_DEGREE + 1) if attributes.keys() >= set(sh_names(d))]
    if degrees:
        sh = np.stack([values(name, 3) for name in sh_names(degrees[-1])], axis=1)
        if style.get("colorSpace") == "lin_rec709_display":
            notes.add(
                "Its colours are linear. They were converted, but blend a little differently."
            )
            sh[:, :1] = q.constant_sh(srgb.from_light(q.colours_of(sh)))
    elif "COLOR_0" in attributes:
        sh = q.constant_sh(srgb.from_light(values("COLOR_0", -1)[:, :3]))
    else:
        notes.add("Some of its splats have no colour, and were made grey.")
        sh = np.zeros((len(means), sh_count(0), 3))
    if style.get("kernel", "ellipse") != "ellipse":
        notes.add(f"Its {style['kernel']!s:.40} kernel is drawn as an ellipse.")
    scales = values(_SCALE, 3)
    gaussians = gaussians_of(
        means.reshape(len(means), 3),
        scales if logarithmic else q.log_scales_of(scales),
        np.roll(values(f"{EXTENSION}:ROTATION", 4), 1, axis=1),
        q.logits_of(values(f"{EXTENSION}:OPACITY", 1)[:, 0]),
        sh,
    )
    if "indices" not in primitive:
        return gaussians
    rows = document.stored(primitive["indices"]).ravel()
    if rows.dtype.kind != "u" or rows.max() >= len(means):
        raise FormatError("its indices are not those of its splats")
    return take_rows(gaussians, torch.from_numpy(rows.astype(np.int64)))
