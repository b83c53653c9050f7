"""A triangle mesh, and the repairs that a fused one needs."""

from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from impasto.core.camera import Array

Indices = NDArray[np.int64]


class Mesh(NamedTuple):
    vertices: Array  # [V, 3]
    faces: Indices  # [F, 3], anticlockwise from outside

    def of_faces(self, kept: Indices | NDArray[np.bool_]) -> "Mesh":
        """Without the vertices that those do not use."""
        faces = self.faces[kept]
        used = np.bincount(faces.ravel(), minlength=len(self.vertices)) > 0
        return Mesh(self.vertices[used], (used.cumsum() - 1)[faces])

    def joined(self, other: "Mesh") -> "Mesh":
        faces = np.vstack([self.faces, len(self.vertices) + other.faces])
        return Mesh(np.vstack([self.vertices, other.vertices]), faces)

    def face_normals(self) -> Array:
        """Each is as long as twice its face's area."""
        a, b, c = (self.vertices[corner] for corner in self.faces.T)
        return np.cross(b - a, c - a)

    def vertex_normals(self) -> Array:
        """Of unit length, even where the faces cancel."""
        corners, count = self.faces.ravel(), len(self.vertices)
        sums = np.column_stack(
            [np.bincount(corners, part.repeat(3), count) for part in self.face_normals().T]
        )
        sums[~sums.any(axis=1), 2] = 1
        normals: Array = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return normals

    def edges(self) -> Indices:
        """[3F, 2], in each face's own direction."""
        return self.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)


NO_MESH = Mesh(np.zeros((0, 3)), np.zeros((0, 3), np.int64))


def components(count: int, edges: Indices) -> Indices:
    """A label for each of `count` nodes."""
    graph = scipy.sparse.coo_array((np.ones(len(edges), bool), edges.T), (count, count))
    labels: Indices = scipy.sparse.csgraph.connected_components(graph, directed=False)[1]
    return labels


def without_scraps(mesh: Mesh, share: float) -> Mesh:
    """Only the pieces that have that share of all the faces."""
    pieces = components(len(mesh.vertices), mesh.edges())[mesh.faces[:, 0]]
    return mesh.of_faces(np.bincount(pieces)[pieces] >= share * len(pieces))


def simplified(mesh: Mesh, faces: int, voxel: float) -> Mesh:
    """To that many faces at most, by quadric error (Garland and Heckbert, 1997)."""
    if len(mesh.faces) <= faces:
        return mesh
    from fast_simplification import simplify

    # Its thresholds on the error are absolute, so it gets the same unit for every scene.
    centre, unit, cell = mesh.vertices.mean(axis=0), 30 * voxel, voxel
    while len(mesh.faces) > faces:
        points, triangles = simplify(
            (mesh.vertices - centre) / unit, mesh.faces, target_count=faces
        )
        mesh = Mesh(centre + unit * points, triangles.astype(np.int64))
        # It stops short where every collapse would flip a face or close a hole.
        if len(mesh.faces) > faces:
            mesh = _clustered(mesh, cell := 1.3 * cell)
    return mesh.of_faces(np.flatnonzero(mesh.face_normals().any(axis=1)))


def _clustered(mesh: Mesh, cell: float) -> Mesh:
    """The vertices in each cube of that side become one (Rossignac and Borrel, 1993)."""
    labels = np.unique(mesh.vertices // cell, axis=0, return_inverse=True)[1].ravel()
    means = [np.bincount(labels, own) / np.bincount(labels) for own in mesh.vertices.T]
    corners, firsts = np.unique(np.sort(labels[mesh.faces]), axis=0, return_index=True)
    merged = Mesh(np.column_stack(means), labels[mesh.faces])
    return merged.of_faces(firsts[np.diff(corners).all(axis=1)])
