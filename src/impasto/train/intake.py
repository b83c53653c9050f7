"""From what the user gave to a capture that is ready to train on, and back to it from a run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from os import PathLike
from os.path import relpath
from pathlib import Path

import numpy as np

from impasto.core.cache_folder import cache_folder
from impasto.core.errors import ImpastoError
from impasto.core.options import PrepareOptions, TrainOptions
from impasto.data.capture import Capture, Photo
from impasto.data.listing import some_of
from impasto.data.pixel_cache import PixelCache
from impasto.data.read import has_poses, read_capture
from impasto.data.views import PhotoViews
from impasto.train.events import Listener, Notice, reporter
from impasto.train.planning import has_no_times
from impasto.train.run import Run


@dataclass(frozen=True)
class Intake:
    capture: Capture
    given: Path  # the capture's root, or the photos or video that it was prepared from
    prepared: str | None = None  # the key of its project, if it had no poses
    seconds_preparing: float = 0.0


def take_in(data: Path, options: TrainOptions, listener: Listener) -> Intake:
    if has_poses(data):
        capture = read_capture(data, options.test_every)
        return Intake(capture, capture.root)
    began = time.monotonic()
    # Posed captures should not wait for these.
    from impasto.data.prepare.cached import cached_project
    from impasto.data.prepare.source import find_source

    source = find_source(data)
    if options.method == "dynamic" and source.rig is None and len(source.videos) != 1:
        raise has_no_times(data)
    prepared = cached_project(source, _preparation(options), reporter(listener))
    capture = read_capture(prepared.folder, options.test_every, prepared.left_out)
    capture = replace(capture, warnings=prepared.notes + capture.warnings)
    return Intake(capture, data, prepared.folder.name, time.monotonic() - began)


def take_in_again(run: Run, data: Path, listener: Listener) -> Intake:
    """Poses that were computed come from the run, as computing them again would give others."""
    manifest, began = run.manifest, time.monotonic()
    if manifest.prepared is None:
        capture = read_capture(data, manifest.options.test_every)
        if manifest.options.test_every is not None:
            capture = _split_as(capture, manifest.train, manifest.test)
        return Intake(capture, capture.root)
    root = photo_root(run, data, listener)
    train, test = below(root, manifest.train), below(root, manifest.test)
    capture = Capture(root, train, test, None, has_alpha=False, warnings=())
    return Intake(capture, data, manifest.prepared, time.monotonic() - began)


def _split_as(capture: Capture, train: tuple[Photo, ...], test: tuple[Photo, ...]) -> Capture:
    """The run's own split holds, whatever --test-every would choose now."""
    by_name = {photo.name: photo for photo in capture.train + capture.test}
    if by_name.keys() != {photo.name for photo in train + test}:
        return capture
    train, test = (tuple(by_name[photo.name] for photo in part) for part in (train, test))
    return replace(capture, train=train, test=test)


def photo_root(run: Run, data: Path | None, listener: Listener) -> Path:
    """The folder that the run's photo paths start from. `data` is where its capture is now."""
    manifest = run.manifest
    data = manifest.capture if data is None else data
    if manifest.prepared is None:
        return data.parent if data.is_file() else data
    from impasto.data.prepare.cached import cached_photos, key_of
    from impasto.data.prepare.source import find_source

    if not data.exists():
        raise ImpastoError(f"{data} is missing. If the capture has moved, give it with --data.")
    source, options = find_source(data), _preparation(manifest.options)
    if key_of(source, options) != manifest.prepared:
        raise not_the_same(run, data)
    return cached_photos(source, options, reporter(listener))


def photos_at_hand(
    run: Run, data: str | PathLike[str] | None, photos: Sequence[Photo], listener: Listener
) -> tuple[Photo, ...]:
    """Some of the run's photos, where they are now."""
    found = below(photo_root(run, None if data is None else Path(data), listener), tuple(photos))
    if missing := [photo.path for photo in found if not photo.path.is_file()]:
        raise ImpastoError(
            f"Cannot use {run.folder}: {missing[0]} is missing. If the capture has moved, give its "
            "folder with --data."
        )
    return found


def photo_root_if_at_hand(run: Run) -> Path:
    """Where that was last, without preparing anything again. It may no longer exist."""
    if run.manifest.prepared is None:
        return run.manifest.capture
    from impasto.data.prepare.cached import PROJECTS

    return (cache_folder() or run.folder) / PROJECTS / run.manifest.prepared


def decoded(capture: Capture, resolution: int, cache: PixelCache, listener: Listener) -> Capture:
    """Fill the cache, and leave out the photos that turn out to be cut short or damaged."""
    photos = capture.train + capture.test
    views = PhotoViews(photos, resolution=resolution, cache=cache)
    failures = views.preload()
    masks = (views.view(i).mask for i in range(len(capture.train)) if i not in failures)
    if 0 not in failures and not any(mask is None or mask.any() for mask in masks):
        raise ImpastoError(
            f"The masks of {capture.root} hide everything. Black marks what to ignore."
        )
    lost = {photos[index].path for index in failures}
    train, test = (
        tuple(p for p in part if p.path not in lost) for part in (capture.train, capture.test)
    )
    if not train:
        raise failures[0]
    if lost:
        names = some_of([photos[index].name for index in failures])
        listener(Notice(f"Skipped photos: {len(lost)} cut short or damaged ({names})."))
    return replace(capture, train=train, test=test)


def require_same_photos(run: Run, intake: Intake) -> None:
    """Poses read on another machine may differ in their last bits."""
    ours, theirs = intake.capture.train, run.manifest.train
    if len(ours) != len(theirs) or not all(
        (a.name, a.camera.width, a.camera.height) == (b.name, b.camera.width, b.camera.height)
        and np.allclose(a.camera.camera_from_world, b.camera.camera_from_world, 1e-12, 1e-9)
        for a, b in zip(ours, theirs, strict=True)
    ):
        raise not_the_same(run, intake.given)


def not_the_same(run: Run, data: Path) -> ImpastoError:
    return ImpastoError(
        f"The photos or poses in {data} are not those that {run.folder} began with. "
        "Give the same capture, or start a new run."
    )


def relative_to(root: Path, photos: tuple[Photo, ...]) -> tuple[Photo, ...]:
    def relative(path: Path) -> Path:
        if path.is_relative_to(root):
            return path.relative_to(root)
        return Path(relpath(path.parent.resolve() / path.name, root.resolve()))  # past any link

    return tuple(photo.with_paths(relative) for photo in photos)


def below(root: Path, photos: tuple[Photo, ...]) -> tuple[Photo, ...]:
    return tuple(photo.with_paths(root.joinpath) for photo in photos)


def _preparation(options: TrainOptions) -> PrepareOptions:
    usual = PrepareOptions()
    resolution = max(usual.resolution, options.resolution or 0)
    return replace(usual, resolution=resolution, dynamic=options.method == "dynamic")
