"""Finds the way to turn back photos that were rotated after they were posed."""

from collections.abc import Sequence
from dataclasses import replace

from impasto.core.view import SeedPoints
from impasto.data.capture import Photo
from impasto.data.seed_colours import Correlation, seed_correlation
from impasto.data.views import PhotoViews

SURE = 6.0  # standard deviations above chance
LEAST_MARGIN = 2.0  # times the next best way's correlation
LEAST_TO_TURN = 0.25  # the correlation that a photo needs to be turned though its shape fits


def turned_back(
    photos: Sequence[Photo], found: Sequence[Correlation], seeds: SeedPoints, resolution: int
) -> list[Photo | None]:
    """`found` is each photo's correlation as it stands. None is for a photo that lies on its
    side, where the points do not show which."""
    decided = [
        _decided(photo, own, seeds, resolution) for photo, own in zip(photos, found, strict=True)
    ]
    # Photos are mostly rotated all at once, so those that are clear can speak for the rest.
    ways = {new.turns for old, new in zip(photos, decided, strict=True) if new and old.turns}
    if len(ways) != 1:
        return decided
    (way,) = ways
    return [new or replace(old, turns=way) for old, new in zip(photos, decided, strict=True)]


def _decided(photo: Photo, own: Correlation, seeds: SeedPoints, resolution: int) -> Photo | None:
    if own.z_score >= SURE and not photo.turns:
        return photo
    raster = photo.lens or photo.camera
    others = (1, 2, 3) if raster.width == raster.height else (photo.turns + 2,)
    ways = {photo.turns: own}
    for turns in others:
        view = PhotoViews([replace(photo, turns=turns)], resolution=resolution).view(0)
        ways[turns] = seed_correlation(view, seeds)
    best, second, *_ = sorted(ways, key=lambda turns: -ways[turns].value)
    least = max(LEAST_MARGIN * ways[second].value, 0 if photo.turns else LEAST_TO_TURN)
    if ways[best].z_score >= SURE and ways[best].value >= least:
        return replace(photo, turns=best)
    return None if photo.turns else photo
