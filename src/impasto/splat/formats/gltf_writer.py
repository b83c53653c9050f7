"""GLB with KHR_gaussian_splatting."""

import json
import struct
from typing import Any

import numpy as np

from impasto.core import srgb
from impasto.core.gaussians import sh_degree_of
from impasto.splat.formats import quantising as q
from impasto.splat.formats.file import FormatError, Packing, SplatFile
from impasto.splat.transform import transformed

MAGIC, EXTENSION = b"glTF", "KHR_gaussian_splatting"
HALF_TURN = np.diag([-1.0, -1, 1])  # between a PLY's axes and glTF's left, up, forward
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4}
FLOAT, POINTS = 5126, 0
_UNSIGNED_BYTE, _VERTEX_BUFFER = 5121, 34962


def sh_names(degree: int) -> list[str]:
    bands = range(degree + 1)
    return [f"{EXTENSION}:SH_DEGREE_{band}_COEF_{n}" for band in bands for n in range(2 * band + 1)]


def encode(file: SplatFile, packing: Packing) -> bytes:
    means, log_scales, quats, opacities, sh = q.arrays_of(transformed(file.gaussians, HALF_TURN))
    if len(means) == 0:
        raise FormatError("glTF cannot hold a scene with no Gaussians")
    arrays = {
        "POSITION": means,
        # For viewers that know only points.
        "COLOR_0": q.to_bytes(255 * np.column_stack([srgb.to_light(q.colours_of(sh)), opacities])),
        f"{EXTENSION}:ROTATION": np.roll(quats, -1, axis=1),
        f"{EXTENSION}:SCALE": np.exp(log_scales),
        f"{EXTENSION}:OPACITY": opacities[:, None],
        **dict(zip(sh_names(sh_degree_of(file.gaussians)), sh.transpose(1, 0, 2), strict=True)),
    }
    kinds, binary = {width: kind for kind, width in WIDTHS.items()}, bytearray()
    views, accessors = [], []
    for index, array in enumerate(arrays.values()):
        small = array.dtype == np.uint8
        content = array.astype("u1" if small else "<f4").tobytes()
        place = {"byteOffset": len(binary), "byteLength": len(content)}
        views.append({"buffer": 0, **place, "target": _VERTEX_BUFFER})
        binary += content
        accessor: dict[str, Any] = {
            "bufferView": index,
            "count": len(array),
            "type": kinds[array.shape[1]],
        }
        accessor |= (
            {"componentType": _UNSIGNED_BYTE, "normalized": True}
            if small
            else {"componentType": FLOAT}
        )
        accessors.append(accessor)
    accessors[0] |= {"min": means.min(axis=0).tolist(), "max": means.max(axis=0).tolist()}
    primitive = {
        "mode": POINTS,
        "attributes": {name: index for index, name in enumerate(arrays)},
        "extensions": {EXTENSION: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}},
    }
    document = {
        "asset": {"version": "2.0", "generator": "impasto"},
        "extensionsUsed": [EXTENSION],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "buffers": [{"byteLength": len(binary)}],
        "bufferViews": views,
        "accessors": accessors,
        **({"extras": {"antialiased": True}} if file.antialiased else {}),
    }
    text = json.dumps(document, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 4)
    if (size := 28 + len(text) + len(binary)) >> 32:
        raise FormatError("a GLB holds at most 4 GB")
    head = struct.pack("<4sIII4s", MAGIC, 2, size, len(text), b"JSON")
    return b"".join([head, text, struct.pack("<I4s", len(binary), b"BIN\0"), binary])
