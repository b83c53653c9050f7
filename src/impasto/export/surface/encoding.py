"""A mesh as the bytes of OBJ, PLY or GLB, through trimesh."""

import io
import re
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from numpy.typing import NDArray
from PIL import Image

from impasto.core import srgb
from impasto.export.surface.mesh import Mesh
from impasto.export.surface.unwrapping import Atlas
from impasto.splat.formats.quantising import to_bytes

_UNLIT = "KHR_materials_unlit"


def companions_of(path: Path) -> list[Path]:
    """A textured OBJ's material and picture. A name inside an OBJ ends at a space."""
    stem = re.sub(r"[\s#\\]", "_", path.stem)
    is_obj = path.suffix.lower() == ".obj"
    return [path.with_name(stem + ending) for ending in (".mtl", ".texture.jpg") if is_obj]


def coloured(path: Path, mesh: Mesh, colours: NDArray[np.float32]) -> bytes:
    kind = path.suffix.lower().removeprefix(".")
    levels = np.asarray(srgb.to_light(colours) if kind == "glb" else colours)
    made = trimesh.Trimesh(*mesh, vertex_colors=to_bytes(255 * levels), process=False)
    encoded = made.export(file_type=kind)
    assert isinstance(encoded, str | bytes)
    return encoded.encode() if isinstance(encoded, str) else encoded


def textured(path: Path, mesh: Mesh, atlas: Atlas, texture: NDArray[np.uint8]) -> list[bytes]:
    """The file, and then its companions."""
    Image.fromarray(texture).save(jpeg := io.BytesIO(), "JPEG", quality=92, subsampling=0)
    material = trimesh.visual.material.PBRMaterial(
        "surface",
        baseColorTexture=Image.open(jpeg),
        metallicFactor=0,
        roughnessFactor=1,
        doubleSided=True,
    )
    made = trimesh.Trimesh(
        mesh.vertices[atlas.sources],
        atlas.faces,
        vertex_normals=mesh.vertex_normals()[atlas.sources],
        # trimesh, like OBJ, counts v from the bottom.
        visual=trimesh.visual.TextureVisuals(uv=atlas.uvs * [1, -1] + [0, 1], material=material),
        process=False,
    )
    if not (companions := companions_of(path)):
        return [trimesh.exchange.gltf.export_glb(made, True, tree_postprocessor=_make_unlit)]
    library, picture = (own.name for own in companions)
    lines = trimesh.exchange.obj.export_obj(made, True, digits=6, header=None).splitlines(True)
    body = "".join(line for line in lines if not line.startswith(("mtllib", "usemtl")))
    return [
        f"mtllib {library}\nusemtl surface\n{body}".encode(),
        f"newmtl surface\nKd 1 1 1\nKs 0 0 0\nillum 1\nmap_Kd {picture}\n".encode(),
        jpeg.getvalue(),
    ]


def _make_unlit(tree: dict[str, Any]) -> None:
    """The texture has the light of the photos in it already."""
    tree["extensionsUsed"] = [_UNLIT]
    tree["materials"][0]["extensions"] = {_UNLIT: {}}
