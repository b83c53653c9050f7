"""Decodes a new run's photos, and leaves out those that would spoil it, naming each."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from impasto.core.callbacks import Notify
from impasto.core.camera import spread_indices
from impasto.core.errors import ImpastoError
from impasto.core.files.naming import MOST_NAMED, some_of
from impasto.data.capture import Capture, Photo
from impasto.data.checks.seed_colours import seed_correlation
from impasto.data.checks.strays import stray_cameras
from impasto.data.checks.turns import turned_back
from impasto.data.images.pixel_cache import PixelCache
from impasto.data.images.tripod import with_tripods
from impasto.data.views import PhotoViews
from impasto.train.startup.pose_check import FEWEST_PHOTOS, PoseCheck

# The median photo's correlation is about 0.8 the right way up, and 0.4 upside down.
DOUBTFUL, CLEARLY_BETTER = 0.7, 0.15
_SAMPLED_PHOTOS = 16
_REMEDY = "Put the original photos back, or pose these again with `impasto prepare`."


def screened(
    capture: Capture, resolution: int, cache: PixelCache, notify: Notify, *, check_poses: bool
) -> Capture:
    """Held-out photos are never tested against a scene: a poor fit there is the scene's score."""
    strays = stray_cameras([photo.camera for photo in capture.photos], capture.seeds)
    capture = _without(capture, strays, "whose cameras are far from the scene", notify)
    capture = _decoded(with_tripods(capture), resolution, cache, notify)
    capture, by_seeds = _turned_back(capture, resolution, cache, notify)
    if not check_poses or len(capture.train) < FEWEST_PHOTOS:
        return capture
    check = _pose_check(capture, by_seeds[: len(capture.train)], resolution, cache)
    if not by_seeds and check.median_correlation < DOUBTFUL:  # perhaps all are upside down
        flipped = capture.with_photos([replace(p, turns=(p.turns + 2) % 4) for p in capture.photos])
        other = _pose_check(flipped, [], resolution, cache)
        if other.median_correlation > check.median_correlation + CLEARLY_BETTER:
            if any(photo.mask for photo in capture.photos):
                raise ImpastoError(f"The photos of {capture.root} are upside down. {_REMEDY}")
            notify(f"Turned back all {len(capture.photos)} photos, which were upside down.")
            capture, check = flipped, other
    if (wrong := check.disagreeing()) is None:
        notify(
            f"The photos of {capture.root} agree poorly with each other under their poses. Unless "
            "things in them move, check that the poses belong to them, or pose them again."
        )
    return _without(capture, wrong or [], "that disagree with their poses", notify)


def _pose_check(
    capture: Capture, by_seeds: Sequence[float], resolution: int, cache: PixelCache
) -> PoseCheck:
    frame = capture.frame
    origin = np.array(frame.origin)
    views = PhotoViews(
        capture.train, capture.seeds, resolution=resolution, origin=origin, cache=cache
    )
    return PoseCheck(views, frame, by_seeds)


def _without(capture: Capture, indices: Sequence[int], reason: str, notify: Notify) -> Capture:
    """Refuses to go on with under half of the photos."""
    if not indices:
        return capture
    photos, gone = capture.photos, set(indices)
    names = some_of([photos[index].name for index in indices], MOST_NAMED)
    rest = capture.with_photos([None if i in gone else photo for i, photo in enumerate(photos)])
    if 2 * len(rest.train) < len(capture.train):
        raise ImpastoError(f"{capture.root} has mostly photos {reason}: {names}. {_REMEDY}")
    notify(f"Left out {len(gone)} of {len(photos)} photos {reason}: {names}.")
    return rest


def _decoded(capture: Capture, resolution: int, cache: PixelCache, notify: Notify) -> Capture:
    """Fill the cache, and leave out the photos that turn out to be cut short or damaged."""
    photos = capture.photos
    views = PhotoViews(photos, resolution=resolution, cache=cache)
    failures = views.preload()
    sound = [index for index in range(len(capture.train)) if index not in failures]
    if not sound:
        raise failures[0]
    if not any((mask := views.view(i).mask) is None or mask.any() for i in sound):
        raise ImpastoError(
            f"The masks of {capture.root} hide everything. Black marks what to ignore."
        )
    if failures:
        names = some_of([photos[index].name for index in failures], MOST_NAMED)
        notify(f"Skipped photos: {len(failures)} cut short or damaged ({names}).")
    has_alpha = 2 * sum(views.view(index).has_alpha for index in sound) > len(sound)
    some = (views.view(sound[place]) for place in spread_indices(len(sound), _SAMPLED_PHOTOS))
    opaque_share = fmean(float(view.opaque().numpy().mean()) for view in some)
    kept = capture.with_photos([None if i in failures else p for i, p in enumerate(photos)])
    return replace(kept, has_alpha=has_alpha, opaque_share=opaque_share)


def _turned_back(
    capture: Capture, resolution: int, cache: PixelCache, notify: Notify
) -> tuple[Capture, list[float]]:
    """Also returns how well each photo's colours match the points', if none had to be turned."""
    photos, seeds = capture.photos, capture.seeds
    found = []
    settled: Sequence[Photo | None] = [None if photo.turns else photo for photo in photos]
    if seeds is not None and np.ptp(seeds.colours, axis=0).any():
        views = PhotoViews(photos, resolution=resolution, cache=cache)
        found = [seed_correlation(views.view(index), seeds) for index in range(len(photos))]
        settled = turned_back(photos, found, seeds, resolution)
    if turned := [photo.name for photo in settled if photo and photo.turns]:
        notify(f"Turned back {len(turned)} photos that were rotated: {some_of(turned)}.")
    unknown = [index for index, photo in enumerate(settled) if photo is None]
    capture = capture.with_photos([new or old for old, new in zip(photos, settled, strict=True)])
    reason = "that were rotated after posing, where it is unclear how, or whether their masks were"
    values = [] if turned or unknown else [correlation.value for correlation in found]
    return _without(capture, unknown, reason, notify), values
