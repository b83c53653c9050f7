"""A capture's unit of length, and its up, from where GPS says its photos were taken."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from impasto.core.camera import Array, eyes_of

FEWEST_FIXES = 5
# A receiver's error drifts over minutes, so more fixes than this tell no more about it. Nor does
# the drift show in full among the residuals, which are therefore taken to be at least this large.
INDEPENDENT_FIXES, LEAST_ERROR = 10, 0.3  # metres
MOST_SCALE_ERROR, MOST_TILT_ERROR = 0.03, math.radians(1)  # standard errors
_EQUATORIAL_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999e-3  # WGS 84

Place = list[float]  # two coordinates, and a height if that is known


class GpsFit(NamedTuple):
    metres: float  # in a unit of the poses
    error: float  # its standard error, as a share of it
    up: Array | None  # unless heights are missing or too rough, or the cameras stand in a line


def offsets_of(places: Sequence[Place | None]) -> list[Place | None]:
    """From degrees north and east to metres east and north of the first.

    The axes are those of the ground there, since the Earth's own would betray where it is.
    """
    known = {index: place for index, place in enumerate(places) if place}
    if not known:
        return [None] * len(places)
    latitude, longitude = np.radians([place[:2] for place in known.values()]).T
    longitude = longitude - longitude[0]
    sine, cosine = np.sin(latitude), np.cos(latitude)
    radius = _EQUATORIAL_RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * sine**2)
    outward, east = radius * cosine * np.cos(longitude), radius * cosine * np.sin(longitude)
    polar = radius * (1 - _ECCENTRICITY_SQUARED) * sine
    north = cosine[0] * (polar - polar[0]) - sine[0] * (outward - outward[0])
    base = next((place[2] for place in known.values() if len(place) > 2), 0.0)
    offsets = {
        index: np.round([x, y, *(altitude - base for altitude in place[2:])], 2).tolist()
        for (index, place), x, y in zip(known.items(), east, north, strict=True)
    }
    return [offsets.get(index) for index in range(len(places))]


def fit_to_gps(poses: Array, offsets: Sequence[Place | None]) -> GpsFit | None:
    """`poses` [N, 3, 4] are camera from world. None if GPS is too rough for so small a capture."""
    rows = [index for index, offset in enumerate(offsets) if offset]
    if len(rows) < FEWEST_FIXES:
        return None
    eyes = eyes_of(poses[rows])
    fixes = np.array([[*(offsets[row] or ()), np.nan][:3] for row in rows])
    has_height = np.isfinite(fixes[:, 2])
    # Some cameras write one height into every photo, which says nothing.
    if has_height.sum() >= FEWEST_FIXES and np.ptp(fixes[has_height, 2]) > 0:
        _, rotation, errors, spreads = _similarity(eyes[has_height], fixes[has_height])
        up = rotation[2] if errors[2] < MOST_TILT_ERROR * spreads[1] else None
    else:
        up, rotation = None, _similarity(eyes, np.nan_to_num(fixes) * [1, 1, 0])[1]
    # GPS measures height least well, so the scale comes from the map alone.
    level = rotation[2]
    east = np.linalg.svd(level[None])[2][1]
    on_the_map = eyes @ np.array([east, np.cross(level, east)]).T
    metres, _, errors, spreads = _similarity(on_the_map, fixes[:, :2])
    if not errors.max() < MOST_SCALE_ERROR * np.linalg.norm(spreads):
        return None
    return GpsFit(metres, float(errors.max() / np.linalg.norm(spreads)), up)


def _similarity(points: Array, fixes: Array) -> tuple[float, Array, Array, Array]:
    """By Umeyama's method, without the fixes that are far out: the scale, the rotation, the
    standard error along each axis, and the fitted points' spread along their principal axes."""
    far = np.linalg.norm(fixes - np.median(fixes, axis=0), axis=1)
    rows = far <= 5 * np.quantile(far, 0.75)
    for _ in range(4):
        ours, theirs = points - points[rows].mean(axis=0), fixes - fixes[rows].mean(axis=0)
        left, strengths, right = np.linalg.svd(theirs[rows].T @ ours[rows])
        signs = np.append(np.ones(len(left) - 1), np.linalg.det(left @ right))
        rotation = left * signs @ right
        scale = float(strengths @ signs / max(np.square(ours[rows]).sum(), 1e-300))
        residuals = scale * ours @ rotation.T - theirs
        misses = np.linalg.norm(residuals, axis=1)
        rows = misses <= max(3 * np.median(misses), LEAST_ERROR)
    count = int(rows.sum())
    deviations = np.sqrt(np.square(residuals[rows]).sum(axis=0) / max(count - 2, 1))
    errors = deviations.clip(LEAST_ERROR) / math.sqrt(min(count, INDEPENDENT_FIXES))
    spreads = scale * np.linalg.svd(ours[rows], compute_uv=False) / math.sqrt(count)
    return scale, rotation, errors, spreads
