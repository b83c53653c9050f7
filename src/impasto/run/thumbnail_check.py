"""Checks the photos of a run from 0.1.0, which stored no digests, against its thumbnails."""

from collections.abc import Sequence
from dataclasses import replace

from impasto.core.errors import ImpastoError
from impasto.data.capture import Photo
from impasto.data.checks.detail import detail_correlation
from impasto.data.views import PhotoViews
from impasto.run.folder import Run
from impasto.run.pictures import THUMBNAIL_SIZE

LEAST_CORRELATION = 0.7  # of detail, which a conversion of colours and JPEG noise leave alike


def as_first_decoded(run: Run, photos: Sequence[Photo]) -> tuple[Photo, ...]:
    """0.1.0 turned HEIC photos and mirrored videos otherwise, and a run's poses are of those
    pictures. So each photo is turned to match its thumbnail, or refused if it cannot be."""
    thumbnails = dict(zip((p.name for p in run.manifest.photos), run.thumbnails(), strict=True))

    def matched(photo: Photo) -> Photo:
        if photo.digest is not None or not thumbnails[photo.name].is_file():
            return photo
        views = PhotoViews(
            [photo, Photo(photo.name, thumbnails[photo.name], photo.camera)],
            resolution=min(THUMBNAIL_SIZE, run.config.data.resolution),
        )
        now, then = (views.view(index).over(run.config.data.background) for index in (0, 1))
        ways = {
            (turns, mirrored): detail_correlation(picture.flip(2) if mirrored else picture, then)
            for turns in range(4)
            for mirrored in (False, True)
            if (picture := now.rot90(turns, (1, 2))).shape == then.shape
        }
        best = max(ways, key=lambda way: ways[way])
        if ways[best] < LEAST_CORRELATION:
            raise ImpastoError(
                f"The photos are not those that {run.folder} began with: {photo.name} has changed. "
                "Give the same capture, or start a new run."
            )
        return replace(photo, turns=best[0], mirrored=best[1])

    return tuple(map(matched, photos))
