"""Which features of two photos show the same point, by matrix products.

The two nearest neighbours of each feature are sought along the descriptors' principal axes alone.
The few features that pass the ratio test are then checked from the other side, exactly.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

RATIO = 0.8  # of the angle to the nearest descriptor, to that to the second nearest (Lowe, 2004)
FURTHEST = 0.7  # radians
AXES = 39
LENGTH = 512.0  # of a descriptor
_SAMPLE = 30_000  # descriptors
_PRODUCTS_AT_ONCE = 1 << 19  # to stay in cache

Floats = NDArray[np.float32]


def sample_of(descriptors: Sequence[NDArray[np.uint8]]) -> NDArray[np.uint8]:
    """About equally many from each photo."""
    each = 1 + _SAMPLE // len(descriptors)
    return np.concatenate([part[:: 1 + len(part) // each] for part in descriptors])


def principal_axes(descriptors: Sequence[NDArray[np.uint8]]) -> Floats:
    """[128, AXES]: the directions that keep the most of these descriptors' dot products."""
    sample = sample_of(descriptors).astype(np.float32)
    return np.ascontiguousarray(np.linalg.eigh(sample.T @ sample)[1][:, -AXES:])


def match(first: NDArray[np.uint8], second: NDArray[np.uint8], axes: Floats) -> NDArray[np.uint32]:
    """[M, 2] rows of descriptors that are each other's nearest, and clearly so."""
    if min(len(first), len(second)) < 2:
        return np.zeros((0, 2), np.uint32)
    ours, theirs = (np.divide(part, LENGTH, dtype=np.float32) for part in (first, second))
    rows, partners = _clear_nearest(ours, theirs, _two_nearest(*_reduced(ours, theirs, axes)))
    found = theirs[partners]
    confirmed, returned = _clear_nearest(found, ours, _two_nearest(found, ours))
    mutual = confirmed[returned == rows[confirmed]]
    return np.column_stack([rows[mutual], partners[mutual]]).astype(np.uint32)


def _reduced(queries: Floats, others: Floats, axes: Floats) -> tuple[Floats, Floats]:
    """With one more column each, so that products are a·b − |b|²/2, which ranks by distance."""
    near, far = queries @ axes, others @ axes
    halves = np.square(far).sum(axis=1, keepdims=True) / 2
    return np.hstack([near, np.ones_like(near[:, :1])]), np.hstack([far, -halves])


def _two_nearest(queries: Floats, others: Floats) -> NDArray[np.intp]:
    """[2, queries]: the rows of `others` with the largest dot products."""
    nearest = np.zeros((2, len(queries)), np.intp)
    step = max(256, _PRODUCTS_AT_ONCE // len(others))
    for start in range(0, len(queries), step):
        part = slice(start, start + step)
        products = queries[part] @ others.T
        nearest[0, part] = products.argmax(axis=1)
        products[np.arange(len(products)), nearest[0, part]] = -np.inf
        nearest[1, part] = products.argmax(axis=1)
    return nearest


def _clear_nearest(
    queries: Floats, others: Floats, candidates: NDArray[np.intp]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows of `queries` that are clearly nearer to one of their candidates, and those."""
    angles = np.arccos(np.einsum("qd,cqd->cq", queries, others[candidates]).clip(max=1))
    rows = np.flatnonzero(angles.min(axis=0) < np.minimum(FURTHEST, RATIO * angles.max(axis=0)))
    return rows, candidates[angles[:, rows].argmin(axis=0), rows]
