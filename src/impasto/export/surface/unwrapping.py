"""Lays a mesh out flat with xatlas, and finds the place on it of each texel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from impasto.core.camera import Array
from impasto.export.surface.mesh import Indices, Mesh

_PIECE = 3000  # faces; xatlas takes minutes on a whole mesh, and seconds on its pieces
_ASKED = 0.85  # of the side, as xatlas takes its resolution for a hint, and goes over it
_GUTTER = 3  # texels round each chart, which filtering reads
_SUBPIXEL_BITS, _TEXELS_AT_ONCE = 4, 1 << 20


class Atlas(NamedTuple):
    sources: Indices  # [U]: the mesh's vertex for each of these, as seams split some
    faces: Indices  # [F, 3], in an order of their own
    uvs: Array  # [U, 2], from the texture's top left
    side: int


class Texels(NamedTuple):
    places: NDArray[np.int32]  # [T], in the flattened texture
    faces: NDArray[np.int32]  # [T], of the atlas
    shares: NDArray[np.float16]  # [T, 3]: barycentric coordinates


def unwrapped(mesh: Mesh, side: int) -> Atlas:
    import xatlas

    # It takes faces under a fixed area to be degenerate, so a typical one gets an area of one.
    unit = np.sqrt(np.median(np.linalg.norm(mesh.face_normals(), axis=1)))
    atlas, used = xatlas.Atlas(), []
    for rows in _pieces(mesh.vertices[mesh.faces].mean(axis=1), np.arange(len(mesh.faces))):
        own, faces = np.unique(mesh.faces[rows], return_inverse=True)
        points = (mesh.vertices[own] - mesh.vertices[own[0]]) / unit
        atlas.add_mesh(points.astype(np.float32), faces.reshape(-1, 3).astype(np.uint32))
        used.append(own)
    charting, packing = xatlas.ChartOptions(), xatlas.PackOptions()
    packing.resolution, packing.padding, packing.blockAlign = round(_ASKED * side), 1, True
    atlas.generate(charting, packing)
    sources, triangles, uvs = zip(*map(atlas.get_mesh, range(len(used))), strict=True)
    firsts = np.cumsum([0, *map(len, sources[:-1])])
    return Atlas(
        np.concatenate([own[rows] for own, rows in zip(used, sources, strict=True)]),
        np.vstack([first + own.astype(int) for first, own in zip(firsts, triangles, strict=True)]),
        np.vstack(uvs).astype(float),
        side,
    )


def texels_of(atlas: Atlas) -> Texels:
    """One in a gutter takes the nearest edge of a face beside it."""
    import cv2

    corners, owners = atlas.side * atlas.uvs[atlas.faces], np.zeros((atlas.side,) * 2, np.float32)
    fixed = np.rint((corners - 0.5) * 2**_SUBPIXEL_BITS).astype(np.int32)
    for number, triangle in enumerate(fixed, start=1):
        cv2.fillConvexPoly(owners, triangle, (number,), shift=_SUBPIXEL_BITS)
    for _ in range(_GUTTER):
        owners = np.where(owners > 0, owners, cv2.dilate(owners, np.ones((3, 3), np.uint8)))
    places = np.flatnonzero(owners).astype(np.int32)
    faces, shares = owners.ravel()[places].astype(np.int32) - 1, []
    inverses = np.linalg.pinv(corners[:, 1:] - corners[:, :1]).astype(np.float32)
    for start in range(0, len(places), _TEXELS_AT_ONCE):
        (y, x), own = (
            np.divmod(places[start : start + _TEXELS_AT_ONCE], atlas.side),
            faces[start : start + _TEXELS_AT_ONCE],
        )
        offsets = (np.column_stack([x, y]) + 0.5 - corners[own, 0]).astype(np.float32)
        b, c = np.einsum("ni,nij->jn", offsets, inverses[own])
        found = np.array([1 - b - c, b, c]).clip(min=0)
        shares.append((found / found.sum(axis=0)).T.astype(np.float16))
    return Texels(places, faces, np.vstack(shares))


def _pieces(centres: Array, rows: Indices) -> Iterator[Indices]:
    if len(rows) <= _PIECE:
        yield rows
        return
    own = centres[rows]
    for half in np.array_split(rows[own[:, np.ptp(own, axis=0).argmax()].argsort()], 2):
        yield from _pieces(centres, half)
