"""The roundings that several formats share."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray
from torch import Tensor

from impasto.core.gaussians import SH_CONSTANT, Gaussians
from impasto.splat.formats.file import LOG_SCALE_LIMIT
from impasto.splat.morton import morton_order

Floats = NDArray[np.floating[Any]]
Bytes = NDArray[np.uint8]

_LEAST_OPACITY = 1e-6  # and as far from 1, so that logits stay finite
_FINE_SHARE = 0.1  # of the Gaussians, that count as the scene's fine detail
_POSITION_STEPS = (0.015, 0.08, 0.11, 0.16)


def arrays_of(gaussians: Gaussians) -> list[Floats]:
    """With unit quaternions, activated opacities, and scales whose exponentials are finite."""
    means, log_scales, quats, logits, sh = (array.numpy(force=True) for array in gaussians)
    quats = quats.astype(np.float64)
    quats /= np.linalg.norm(quats, axis=1, keepdims=True)
    return [
        means,
        log_scales.clip(-LOG_SCALE_LIMIT, LOG_SCALE_LIMIT),
        quats,
        scipy.special.expit(logits),
        sh,
    ]


def space_order(gaussians: Gaussians) -> Tensor:
    """Neighbours in a file then have similar values, which compress better."""
    return morton_order(gaussians.means, bits=10)


def to_bytes(levels: Floats, step: int = 1) -> Bytes:
    """The nearest multiple of `step` from 0 to 255."""
    rounded: Bytes = (np.rint(levels / step) * step).clip(0, 255).astype(np.uint8)
    return rounded


def logits_of(opacities: Floats) -> Floats:
    logits: Floats = scipy.special.logit(opacities.clip(_LEAST_OPACITY, 1 - _LEAST_OPACITY))
    return logits


def log_scales_of(scales: Floats) -> Floats:
    return np.log(np.maximum(scales, np.exp(-LOG_SCALE_LIMIT)))


def colours_of(sh: Floats) -> Floats:
    return 0.5 + SH_CONSTANT * sh[:, 0]


def constant_sh(colours: Floats) -> Floats:
    """[N, 1, 3]"""
    return (colours[:, None] - 0.5) / SH_CONSTANT


def smallest_three(quats: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Which part of each is largest, and the others once that is positive, scaled to ±1."""
    largest = np.abs(quats).argmax(axis=1)
    chosen = largest[:, None] == np.arange(4)
    return largest, quats[~chosen].reshape(-1, 3) * np.sign(quats[chosen])[:, None] * np.sqrt(2)


def from_smallest_three(largest: NDArray[np.integer[Any]], others: Floats) -> Floats:
    quats, chosen = np.empty((len(others), 4)), largest[:, None] == np.arange(4)
    quats[~chosen] = others.ravel() / np.sqrt(2)
    quats[chosen] = np.sqrt(np.maximum(0, 1 - np.square(others).sum(axis=1) / 2))
    return quats


def position_step(log_scales: Floats, coarseness: int) -> float:
    """A fraction of the length of the scene's smaller Gaussians."""
    if len(log_scales) == 0:
        return 1.0
    longest = log_scales[:: 1 + len(log_scales) // 50_000].max(axis=1)
    length = np.exp(np.quantile(longest.clip(-LOG_SCALE_LIMIT, LOG_SCALE_LIMIT), _FINE_SHARE))
    return float(length) * _POSITION_STEPS[coarseness]


def fractions(values: Floats, low: Floats, high: Floats) -> Floats:
    """Zero where the range is empty."""
    return (values.astype(np.float64) - low) / np.where(
        high > low, high.astype(np.float64) - low, 1
    )
