"""Fills the holes of a mesh that are small or flat, unless the cameras see through them."""

from collections.abc import Sequence

import numpy as np
import scipy
import torch
from numpy.typing import NDArray

from impasto.core.camera import Array
from impasto.core.sampling import projected, sampled
from impasto.export.surface.depth_maps import REACH, DepthMap
from impasto.export.surface.mesh import Mesh, components

SMALL, WIDEST = 0.1, 0.45  # radii, in distances to the subject; between them a hole must be flat
FLAT = 0.06  # the root mean square distance of its rim from a plane, over its radius
PINHOLE = 0.02  # a radius that is always filled
BEHIND = 0.15  # of its depth


def with_holes_filled(mesh: Mesh, maps: Sequence[DepthMap], distance: float) -> Mesh:
    """Each gets a fan of faces round its centre."""
    edges, count = mesh.edges(), len(mesh.vertices)
    keys = edges.min(axis=1) * count + edges.max(axis=1)
    _, firsts, uses = np.unique(keys, return_index=True, return_counts=True)
    rim = edges[firsts[uses == 1]]
    if not len(rim):
        return mesh
    holes = np.unique(components(count, rim)[rim[:, 0]], return_inverse=True)[1]

    def mean(values: Array) -> Array:
        return np.column_stack([np.bincount(holes, own) / np.bincount(holes) for own in values.T])

    centres = mean(mesh.vertices[rim[:, 0]])
    starts, ends = mesh.vertices[rim.T] - centres[holes]
    normals, radii = mean(np.cross(ends, starts)), np.zeros(len(centres))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-300)
    np.maximum.at(radii, holes, np.linalg.norm(starts, axis=1))
    bends = np.sqrt(mean((starts * normals[holes]).sum(axis=1, keepdims=True) ** 2))[:, 0]
    wanted = radii < distance * np.where(bends < FLAT * radii, WIDEST, SMALL)
    wanted &= (radii < PINHOLE * distance) | ~_seen_through(centres, mesh, maps, distance)
    # The outer edge of a piece is no hole: its fan would face the other way from the piece.
    wanted &= (normals * mean(mesh.vertex_normals()[rim[:, 0]])).sum(axis=1) > 0
    faces = np.vstack([mesh.faces, np.column_stack([rim[:, ::-1], count + holes])[wanted[holes]]])
    return Mesh(np.vstack([mesh.vertices, centres]), faces).of_faces(np.ones(len(faces), bool))


def _seen_through(
    centres: Array, mesh: Mesh, maps: Sequence[DepthMap], distance: float
) -> NDArray[np.bool_]:
    """Whether most views of each show the sky there, or another part of the mesh well behind it,
    as through a door. A depth that is behind it and on no surface is only a wrong one."""
    votes, tree = np.zeros(len(centres)), scipy.spatial.KDTree(mesh.vertices, balanced_tree=False)
    for camera, planes in maps:
        places, z = projected(torch.from_numpy(centres), camera)
        depths = 1 / sampled(planes[:1], places.clamp(-1, 1).float(), "nearest")[0]
        shown = (places.abs().amax(dim=1) < 1) & (z > 0) & (depths > (1 - BEHIND) * z)
        rows, ratios = shown.nonzero()[:, 0].numpy(), (depths / z)[shown].numpy()
        seen = camera.eye + ratios.clip(max=1e6)[:, None] * (centres[rows] - camera.eye)
        solid = np.isfinite(tree.query(seen, distance_upper_bound=PINHOLE * distance)[0])
        beyond = depths[shown].numpy() > REACH * distance
        votes[rows] += np.where((ratios > 1 + BEHIND) & (solid | beyond), 1, -1)
    return votes > 0
