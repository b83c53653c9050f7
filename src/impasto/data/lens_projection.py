"""Where a lens puts each ray in its photo, in each of COLMAP's models.

pycolmap has these too. But it brings its own OpenMP, which on macOS cannot share a process with
torch's, and its fisheyes end at a right angle to the axis. Nothing here imports torch.
"""

from collections.abc import Sequence

import numpy as np
from numpy.polynomial.polynomial import polyval

from impasto.core.camera import Array
from impasto.data.lenses import Lens

_TINY = 1e-12
_NEWTON_STEPS, _NUDGE = 30, 1e-6


def project(lens: Lens, rays: Array) -> Array:
    """Pixel coordinates [N, 2] of rays [N, 3] in the camera's axes, or NaN where it has none."""
    rays, terms = np.asarray(rays, np.float64), lens.parameters[lens.model.n_focals + 2 :]
    with np.errstate(all="ignore"):
        points = _bent(lens.model.name, rays[:, :2], rays[:, 2:], terms)
    pixels: Array = points * lens.intrinsics[:2] + lens.intrinsics[2:]
    return pixels


def slopes_at(lens: Lens, pixel: Array) -> Array:
    """The (x/z, y/z) of the ray that a pixel near the middle sees, by Newton's method."""
    slopes = np.zeros(2)
    for _ in range(_NEWTON_STEPS):
        here, *nudged = project(lens, np.append(slopes, 1) + _NUDGE * np.eye(3, k=-1))
        if not np.isfinite(jacobian := (nudged - here).T / _NUDGE).all():
            return np.full(2, np.nan)
        slopes += np.linalg.lstsq(jacobian, pixel - here)[0]
    return slopes


def _bent(model: str, xy: Array, z: Array, terms: Sequence[float]) -> Array:
    """In focal lengths from the principal point."""
    across = np.linalg.norm(xy, axis=1, keepdims=True).clip(_TINY)
    if model == "EQUIRECTANGULAR":
        x, y = np.hsplit(xy, 2)
        return np.hstack([np.arctan2(x, z), np.arctan2(y, np.hypot(x, z))])
    if model == "EUCM":
        alpha, beta = terms
        return _over(xy, _ahead(z) * (1 - alpha) + alpha * np.sqrt(beta * across**2 + z**2))
    if model.endswith("DIVISION"):
        points: Array = 2 * xy / (z + np.sqrt(z**2 - 4 * terms[0] * across**2))
        return points
    if model.endswith("FISHEYE"):
        return _fisheye(model, xy / across * np.arctan2(across, z), z, terms)
    slopes = _over(xy, z)
    if model == "FOV" and (omega := terms[0]):
        radius = _over(across, z)
        return np.asarray(slopes * np.arctan(2 * radius * np.tan(omega / 2)) / (omega * radius))
    k1, k2, p1, p2, k3, *below = np.pad(terms, (0, 8 - len(terms)))
    radial = _radial(slopes, k1, k2, k3) / _radial(slopes, *below)
    return slopes * radial + _tangential(slopes, p1, p2)


def _fisheye(model: str, angles: Array, z: Array, terms: Sequence[float]) -> Array:
    """`angles` points the ray's way, and its length is the ray's angle from the axis."""
    if not model.endswith("THIN_PRISM_FISHEYE"):
        return angles * _radial(angles, *terms)
    angles = np.where(np.isnan(_ahead(z)), np.nan, angles)
    if model == "THIN_PRISM_FISHEYE":
        k1, k2, p1, p2, k3, k4, *prism = terms
        bent = angles * _radial(angles, k1, k2, k3, k4) + _tangential(angles, p1, p2)
        return bent + _squared(angles) * prism
    points = angles * _radial(angles, *terms[:6])
    prism_terms = _squared(points) * terms[8::2] + _squared(points) ** 2 * terms[9::2]
    return points + _tangential(points, terms[7], terms[6]) + prism_terms


def _radial(points: Array, *terms: float) -> Array:
    """1 + k₁r² + k₂r⁴ + …"""
    return np.asarray(polyval(_squared(points), (1, *terms)), np.float64)


def _tangential(points: Array, p1: float, p2: float) -> Array:
    """Brown and Conrady's shift, of a lens that is not square to its sensor."""
    lean = np.array([p2, p1])
    shifts: Array = 2 * points * (points @ lean)[:, None] + _squared(points) * lean
    return shifts


def _squared(points: Array) -> Array:
    squares: Array = np.square(points).sum(axis=1, keepdims=True)
    return squares


def _ahead(z: Array) -> Array:
    return np.where(z > _TINY, z, np.nan)


def _over(values: Array, divisors: Array) -> Array:
    return values / _ahead(divisors)
