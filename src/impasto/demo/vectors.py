"""Array helpers for the demo's ray tracer.

Points, directions and linear colours are float32 [3, N]: whole rows are what NumPy is fast at.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[Any]  # NumPy's stubs lose track of float32 in arithmetic with Python numbers
Indices = NDArray[np.intp]

GAMMA = 2.2


def column(values: ArrayLike) -> Floats:
    return np.asarray(values, dtype=np.float32).reshape(3, 1)


def colour(code: str) -> Floats:
    """A linear colour [3, 1] from display hexadecimal, such as "ff8800"."""
    return column([(level / 255) ** GAMMA for level in bytes.fromhex(code)])


def dot(a: Floats, b: Floats) -> Floats:
    products: Floats = a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
    return products


def unit(vectors: Floats) -> Floats:
    return vectors / np.sqrt(dot(vectors, vectors) + 1e-20)


def hypot(a: Floats, b: Floats) -> Floats:
    """Several times as fast as `np.hypot`, which guards against overflow."""
    lengths: Floats = np.sqrt(a * a + b * b)
    return lengths


def transform(matrix: Floats, vectors: Floats) -> Floats:
    """A matrix product that stays off BLAS, whose threads would compete with the tracer's."""
    product: Floats = np.einsum("ij,jn->in", matrix, vectors)
    return product


def pick(vectors: Floats, indices: Indices) -> Floats:
    return vectors.take(indices, axis=-1, mode="clip")


def mix(a: Floats, b: Floats, share_of_b: Floats) -> Floats:
    mixture: Floats = a + (b - a) * share_of_b
    return mixture


def smoothstep(zero_at: float, one_at: float, values: Floats) -> Floats:
    ramp = np.clip((values - zero_at) * (1 / (one_at - zero_at)), 0, 1)
    return ramp * ramp * (3 - 2 * ramp)
