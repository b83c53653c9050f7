"""Gives a new run's depth maps their scale, and takes seed points and a unit from them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from impasto.core.callbacks import Notify
from impasto.core.camera import Array
from impasto.core.files.naming import some_of
from impasto.core.view import SeedPoints
from impasto.data.capture import Capture, Photo
from impasto.data.depth.calibration import Samples, calibrate, samples_of
from impasto.data.depth.maps import stored_depth
from impasto.data.depth.seeds import points_from_depth
from impasto.data.images.decoding import UndecodableError
from impasto.data.images.pixel_cache import PixelCache
from impasto.data.views import PhotoViews

SAME_UNIT = 0.02  # poses whose unit is this near to a metre are in metres
DEEPEST_IN_METRES = 500  # a typical value, past which floats are taken for millimetres
_MOST_POINTS = 50_000


def without_depth(capture: Capture) -> Capture:
    return capture.with_photos([replace(photo, depth=None) for photo in capture.photos])


def with_depth(capture: Capture, resolution: int, cache: PixelCache, notify: Notify) -> Capture:
    """Only training photos keep their maps, since a held-out photo's would give its view away."""
    given = [photo for photo in capture.train if photo.depth]
    bare = without_depth(capture)
    if wide := sorted({photo.whole_name for photo in given if photo.face}):
        notify(f"Depth maps of panoramas and fisheye photos are not used: {some_of(wide)}.")
    given = [photo for photo in given if photo.face is None]
    if not given:
        return bare
    unscaled = any(photo.depth and photo.depth.scale is None for photo in given)
    points = capture.seeds.positions if unscaled and capture.seeds else np.zeros((0, 3))
    points = points[:: 1 + len(points) // _MOST_POINTS]
    photos, samples, dtype = _readable(given, points, notify)
    if unscaled and photos:
        photos, metres = _calibrated(photos, samples, dtype, notify)
        bare = replace(bare, metres=capture.metres or metres)
    if not photos:
        return bare
    found = points_from_depth(PhotoViews(photos, resolution=resolution, cache=cache, depth=True))
    parts = [(own.positions, own.colours) for own in (capture.seeds, found) if own]
    seeds = SeedPoints(*map(np.concatenate, zip(*parts, strict=True))) if parts else None
    by_name = {photo.name: photo for photo in photos}
    return replace(bare, train=tuple(by_name.get(p.name, p) for p in bare.train), seeds=seeds)


def _readable(
    given: Sequence[Photo], points: Array, notify: Notify
) -> tuple[list[Photo], list[Samples], np.dtype[Any]]:
    photos, samples, errors, dtype = [], [], [], np.dtype(np.uint8)
    for photo in given:
        try:
            stored = stored_depth(photo)
        except UndecodableError as error:
            errors.append(error)
            continue
        photos.append(photo)
        samples.append(samples_of(stored, photo.camera, points))
        dtype = stored.dtype
    if errors:
        notify(f"Left out {len(errors)} of {len(given)} depth maps. {errors[0]}")
    return photos, samples, dtype


def _calibrated(
    given: Sequence[Photo], samples: Sequence[Samples], dtype: np.dtype[Any], notify: Notify
) -> tuple[list[Photo], float | None]:
    """Those that fit the points, and the metres in a unit if the maps are metric."""
    (fits, scale), metres = calibrate(samples), None
    if scale is not None and dtype.itemsize > 1:
        typical = np.median(np.concatenate([own.values for own in samples]))
        in_metres = dtype.kind == "f" and typical < DEEPEST_IN_METRES
        metres = (1 if in_metres else 1e-3) / scale
        if abs(metres - 1) < SAME_UNIT:
            metres = 1.0
        unit = "metres" if in_metres else "millimetres"
        notify(f"The depth maps share one scale, and are taken to be in {unit}.")
    elif scale is None and any(fits):
        notify("The depth maps are relative, so each was fitted to the capture's points.")
    if unfit := [photo.name for photo, fit in zip(given, fits, strict=True) if fit is None]:
        notify(
            f"Left out {len(unfit)} of {len(given)} depth maps that do not agree with the "
            f"capture's points, or have too few in view: those of {some_of(unfit)}."
        )
    photos = [
        replace(photo, depth=photo.depth._replace(**fit._asdict()))
        for photo, fit in zip(given, fits, strict=True)
        if photo.depth and fit
    ]
    return photos, metres
