"""Sparse voxels, and the surface where a field on them changes sign."""

from itertools import product

import numpy as np

from impasto.core.camera import Array
from impasto.export.surface.mesh import NO_MESH, Indices, Mesh

_BITS = 21
_STRIDES = np.array([1 << 2 * _BITS, 1 << _BITS, 1])
_MIDDLE = 1 << _BITS - 1
CORNERS = np.array([*product((0, 1), repeat=3)])


def keys_of(cells: Indices) -> Indices:
    """One number for each row of whole coordinates. A step along an axis adds a constant to it."""
    keys: Indices = (cells + _MIDDLE) @ _STRIDES
    return keys


def cells_of(keys: Indices) -> Indices:
    cells: Indices = keys[:, None] // _STRIDES % (1 << _BITS) - _MIDDLE
    return cells


def dilated(keys: Indices) -> Indices:
    """With their 26 neighbours, sorted."""
    for stride in _STRIDES:
        keys = distinct(np.concatenate([keys - stride, keys, keys + stride]))
    return keys


def distinct(keys: Indices) -> Indices:
    """Sorted. `unique` takes many times as long, since it hashes them first."""
    keys = np.sort(keys)
    return keys.compress(np.diff(keys, prepend=-1) != 0)


def smoothed(keys: Indices, values: Array, shares: Array, rounds: int) -> Array:
    """Each value moves by its share towards the mean of its neighbours. Those count only in
    opposite pairs, so that a linear field stays as it is."""
    rows = np.flatnonzero(shares > 0.05)
    pairs = np.array([[_rows_of(keys, keys[rows] + s) for s in (-own, own)] for own in _STRIDES])
    pairs, values = np.where((pairs >= 0).all(axis=1, keepdims=True), pairs, rows), values.copy()
    own = values[rows]
    for _ in range(rounds):
        values[rows] = own + shares[rows] * (values[pairs].mean(axis=(0, 1)) - own)
    return values


def _rows_of(keys: Indices, wanted: Indices) -> Indices:
    """Or −1."""
    rows = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[rows] == wanted, rows, -1)


def surface_nets(keys: Indices, distances: Array) -> Mesh:
    """Gibson's method (1998), for sorted `keys`, in voxels. Each edge that crosses zero gives a
    quad, and each cell round it has one vertex, at the mean of its own edges' crossings."""
    quads, crossings = [], []
    for axis, stride in enumerate(_STRIDES):
        nexts = _rows_of(keys, keys + stride)
        crosses = (nexts >= 0) & ((distances < 0) != (distances[nexts] < 0))
        here, there = distances[crosses], distances[nexts[crosses]]
        crossings.append(cells_of(keys[crosses]) + np.outer(here / (here - there), np.eye(3)[axis]))
        u, v = np.roll(_STRIDES, -axis)[1:]
        around = keys[crosses, None] - [u + v, v, 0, u]
        quads.append(np.where(here[:, None] < 0, around, around[:, ::-1]))
    if not len(cells := np.concatenate(quads).ravel()):
        return NO_MESH
    corners = np.searchsorted(distinct(cells), cells)
    sums = [np.bincount(corners, column.repeat(4)) for column in np.concatenate(crossings).T]
    vertices, corners = (
        np.column_stack(sums) / np.bincount(corners)[:, None],
        corners.reshape(-1, 4),
    )
    # Each quad is cut along its shorter diagonal.
    first, second = (
        np.square(vertices[corners[:, i]] - vertices[corners[:, i + 2]]).sum(axis=1) for i in (0, 1)
    )
    corners = np.where((first > second)[:, None], np.roll(corners, 1, axis=1), corners)
    return Mesh(vertices, corners[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))
