"""Which features of two photos show the same point: exact neighbours, by a matrix product."""

import numpy as np
from numpy.typing import NDArray

RATIO = 0.8  # of the angle to the nearest descriptor, to that to the second nearest (Lowe, 2004)
FURTHEST = 0.7  # radians
_LENGTH = 512.0
_PRODUCTS_AT_ONCE = 1 << 19  # to stay in cache


def match(first: NDArray[np.uint8], second: NDArray[np.uint8]) -> NDArray[np.uint32]:
    """[M, 2] rows of descriptors that are each other's nearest, and clearly so."""
    if min(len(first), len(second)) < 2:
        return np.zeros((0, 2), np.uint32)
    ours, theirs = (np.divide(part, _LENGTH, dtype=np.float32) for part in (first, second))
    rows, partners = _clear_nearest(ours, theirs)
    confirmed, returned = _clear_nearest(theirs[partners], ours)
    mutual = confirmed[returned == rows[confirmed]]
    return np.column_stack([rows[mutual], partners[mutual]]).astype(np.uint32)


def _clear_nearest(
    queries: NDArray[np.float32], others: NDArray[np.float32]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The rows of `queries` that have a clear nearest neighbour, and those neighbours."""
    nearest, cosines = np.zeros(len(queries), np.intp), np.zeros((2, len(queries)), np.float32)
    step = max(256, _PRODUCTS_AT_ONCE // len(others))
    for start in range(0, len(queries), step):
        part = slice(start, start + step)
        products = queries[part] @ others.T
        nearest[part] = products.argmax(axis=1)
        best = np.arange(len(products)), nearest[part]
        cosines[0, part], products[best] = products[best], 0
        cosines[1, part] = products.max(axis=1)
    angle, next_angle = np.arccos(cosines.clip(max=1))
    rows = np.flatnonzero((angle < FURTHEST) & (angle < RATIO * next_angle))
    return rows, nearest[rows]
