"""Rounds Gaussians for a file, so as to give the least error for the bits.

With a `price`, the squared error that one bit is worth, and a curvature h, the best uniform step is
√(6 · price / (h · ln 2)). Each value then takes the level at which h · error² + price · bits is
least, so those that matter little fall on common levels (entropy-constrained scalar quantisation).
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import normalize

from impasto.core.camera import product_matrix, wxyz_of
from impasto.core.gaussians import Gaussians
from impasto.ops.reference.projection import rotation_matrices
from impasto.splat.formats import quantising as q
from impasto.splat.formats.file import LOG_SCALE_LIMIT
from impasto.splat.formats.palette import scalar_codebook
from impasto.splat.formats.sog_writer import FIRST_QUAT_ALPHA, Indexed, Positions

FLOOR = 0.1  # of the median curvature; what no camera saw may yet be seen from elsewhere
ROUNDS = 2
_NEARBY = np.arange(-2, 3)
_COARSEST_SCALE, _COARSEST_COLOUR, _COARSEST_BYTE = 1.0, 0.4, 48
_FINEST_SCALE, _COARSEST_SH = 0.005, 0.12


def canonical(gaussians: Gaussians) -> Gaussians:
    """Of the 24 ways to describe each ellipsoid, that with rising scales and the least turn."""
    log_scales, order = gaussians.log_scales.sort(dim=1, stable=True)
    axes = rotation_matrices(gaussians.quats).gather(2, order[:, None].expand(-1, 3, -1))
    proper = (axes * axes.det().sign()[:, None, None]).numpy(force=True)
    half_turns = product_matrix(wxyz_of(proper).T)
    quats = half_turns[np.abs(half_turns[:, 0]).argmax(axis=0), :, np.arange(len(proper))]
    return gaussians._replace(
        log_scales=log_scales, quats=torch.from_numpy(quats).to(gaussians.quats).contiguous()
    )


def positions(gaussians: Gaussians, curvature: Gaussians, price: float, unit: float) -> Positions:
    means = gaussians.means.numpy(force=True)
    in_log_space = floored(curvature.means) * (unit + np.abs(means)) ** 2
    return Positions.of(means / unit, steps_for(in_log_space, price))


def turns(gaussians: Gaussians, curvature: Gaussians, price: float) -> q.Bytes:
    """The pixels of its quaternions."""
    largest, others = q.smallest_three(normalize(gaussians.quats).numpy(force=True))
    levels = _bytes(127.5 * others + 127.5, turn_curvature(curvature) / 127.5**2, price, 128)
    return np.column_stack([levels, FIRST_QUAT_ALPHA + largest]).astype(np.uint8)


def turn_curvature(curvature: Gaussians) -> q.Floats:
    """Of the smallest three of a canonical quaternion, scaled to ±1."""
    own = floored(curvature.quats)
    return (own[:, 1:] + own[:, :1] / 3) / 2


def scales(gaussians: Gaussians, curvature: Gaussians, price: float, unit: float) -> Indexed:
    logs = (gaussians.log_scales.numpy(force=True) - np.log(unit)).clip(
        -LOG_SCALE_LIMIT, LOG_SCALE_LIMIT
    )
    steps = steps_for(own := floored(curvature.log_scales), price).clip(
        _FINEST_SCALE, _COARSEST_SCALE
    )
    steps = steps.min() * np.rint(steps / steps.min())  # the three share one codebook
    return Indexed(*scalar_codebook(_rounded(logs, own, steps, price), steps.min()))


def entries(values: torch.Tensor, curvature: torch.Tensor, price: float) -> Indexed:
    """Of a palette [K, coefficients, 3], each of whose entries has one curvature [K]."""
    own = floored(curvature.repeat_interleave(values[0].numel())[:, None])
    step = steps_for(own, price).clip(_FINEST_SCALE, _COARSEST_SH)
    levels = _rounded(values.reshape(-1, 1).numpy(force=True), own, step, price)
    return Indexed(*scalar_codebook(levels.reshape(values.shape), step[0]))


def paint(gaussians: Gaussians, curvature: Gaussians, price: float) -> tuple[Indexed, q.Bytes]:
    """Colours keep to their nearest level, since WebP predicts them from their neighbours."""
    step = min(_COARSEST_COLOUR, float(steps_for(floored(curvature.sh[:, 0]), price).mean()))
    colours = Indexed(*scalar_codebook(gaussians.sh[:, 0].numpy(force=True), step))
    return colours, alphas(gaussians, curvature, price)


def alphas(gaussians: Gaussians, curvature: Gaussians, price: float) -> q.Bytes:
    opacities = gaussians.opacity_logits.sigmoid().numpy(force=True)[:, None]
    slopes = 255 * (opacities * (1 - opacities)).clip(0.02)
    own = floored(curvature.opacity_logits[:, None]) / slopes**2
    return _bytes(255 * opacities, own, price, 255)[:, 0]


def floored(curvature: torch.Tensor) -> q.Floats:
    values = curvature.double().numpy(force=True)
    floored: q.Floats = values + FLOOR * np.median(values, axis=0) + 1e-3 * values.mean() + 1e-40
    return floored


def steps_for(curvature: q.Floats, price: float) -> q.Floats:
    steps: q.Floats = np.sqrt(6 * price / (np.log(2) * curvature.mean(axis=0)))
    return steps


def _bytes(levels: q.Floats, curvature: q.Floats, price: float, exact: int) -> q.Bytes:
    return q.to_bytes(exact + whole_levels(levels - exact, curvature, price, _COARSEST_BYTE))


def whole_levels(levels: q.Floats, curvature: q.Floats, price: float, coarsest: int) -> q.Floats:
    return _rounded(
        levels, curvature, np.rint(steps_for(curvature, price)).clip(1, coarsest), price
    )


def _rounded(values: q.Floats, curvature: q.Floats, steps: q.Floats, price: float) -> q.Floats:
    columns = zip((values / steps).T, (curvature * steps**2 / price).T, strict=True)
    rounded: q.Floats = steps * np.column_stack([cheapest_levels(*column) for column in columns])
    return rounded


def cheapest_levels(values: q.Floats, weights: q.Floats) -> NDArray[np.int64]:
    """The whole numbers at which weight · error² + bits is least."""
    first = int(np.floor(values.min())) + _NEARBY[0]
    levels: NDArray[np.int64] = np.rint(values).astype(int) - first
    tried = levels[:, None] + _NEARBY
    errors = (weights[:, None] * (tried + first - values[:, None]) ** 2).astype(np.float32)
    for _ in range(ROUNDS):
        bits = -np.log2(np.bincount(levels, minlength=tried.max() + 1) + 0.01, dtype=np.float32)
        levels = tried[:, 0] + (errors + bits[tried]).argmin(axis=1)
    levels += first
    return levels
