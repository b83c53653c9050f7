"""From what the user gave to a capture that is ready to train on, and back to it from a run."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from impasto.core.errors import ImpastoError
from impasto.core.files.naming import some_of
from impasto.core.timing import moves, range_of
from impasto.data.capture import Capture
from impasto.data.read import has_poses, read_capture, read_listing
from impasto.data.sfm.job import Task
from impasto.run.config import Config
from impasto.run.folder import Run
from impasto.run.thumbnail_check import as_first_decoded
from impasto.train.events import Listener, Notice, Posed, reporter
from impasto.train.startup.locating import (
    below,
    digests_of,
    names_in_project,
    not_the_same,
    photo_root,
    preparation_for,
    relative_to,
)


@dataclass(frozen=True)
class LoadedCapture:
    capture: Capture
    given: Path  # the capture, or the photos or video that it was prepared from
    prepared: str | None = None  # the key of its project, if it had no poses
    seconds_preparing: float = 0.0
    left_out: int = 0  # photos of a new run that had no pose, or were unfit
    adjusted: bool = False  # whether bundle adjustment has changed its poses
    digests: frozenset[str] = frozenset()  # of all the photos and videos, if it had no poses


def load_new_capture(data: Path, folder: Path, config: Config, listener: Listener) -> LoadedCapture:
    """`folder` is the run's, which is not touched."""
    if has_poses(data):
        capture = read_capture(data, config.data.test_every)
        return _adjusted(_with_digests(capture, digests_of(capture.photos)), data, config, listener)
    began = time.monotonic()
    # Posed captures should not wait for these.
    from impasto.data.prepare.cached import cached_project
    from impasto.data.prepare.remaking import sources_of
    from impasto.data.prepare.source import find_source
    from impasto.train.startup.added_photos import added_to_init

    source = find_source(data)
    if config.method == "dynamic" and source.rig is None:
        if not source.videos:
            raise has_no_times(data)
        source = source.video_alone()
    for note in source.notes:
        listener(Notice(note))
    if added := added_to_init(source, folder, config, listener):
        capture = read_capture(added.folder, config.data.test_every, added.left_out)
        capture = _with_digests(capture, digests_of(capture.photos))
        capture = replace(capture, warnings=added.notes + capture.warnings)
        return LoadedCapture(
            capture, added.folder, None, time.monotonic() - began, len(added.left_out)
        )
    prepared = cached_project(
        source,
        preparation_for(config),
        reporter(listener),
        folder,
        lambda *model: listener(Posed(*model)),
    )
    capture = read_capture(prepared.folder, config.data.test_every, prepared.left_out)
    files = sources_of(source, names_in_project(relative_to(capture.root, capture.photos)))
    capture = _with_digests(capture, [file.digest if file else None for file in files])
    capture = replace(capture, warnings=prepared.notes + capture.warnings)
    figures = time.monotonic() - began, len(prepared.left_out)
    return LoadedCapture(capture, data, prepared.folder.name, *figures, digests=source.digests)


def _adjusted(capture: Capture, data: Path, config: Config, listener: Listener) -> LoadedCapture:
    """Depth maps need triangulated points for their scale, even if the poses are to stay."""
    wanted, began = config.data.bundle_adjustment, time.monotonic()
    still = not moves(range_of(photo.camera for photo in capture.train))
    maps = [photo.depth for photo in capture.train if photo.depth and config.data.depth]
    unscaled = capture.seeds is None and any(own.scale is None for own in maps)
    rough = capture.rough or ("they have depth maps and no points" if unscaled and still else None)
    adjust = bool(rough if wanted is None else wanted)
    if not (adjust or unscaled):
        return LoadedCapture(capture, data)
    from impasto.data.prepare.adjusting import adjustment_of  # other captures should not wait

    task: Task = "adjust" if adjust else "triangulate"
    try:
        capture, changed = adjustment_of(capture, task, reporter(listener))
    except ImpastoError as error:
        if wanted:
            raise
        listener(Notice(f"Using the poses as they are, with no bundle adjustment. {error}"))
        return LoadedCapture(capture, data, None, time.monotonic() - began)
    if changed:
        why = f", as {rough}. To keep them, add --no-refine-poses" if wanted is None else ""
        listener(Notice(f"The poses were improved by bundle adjustment{why}."))
    elif wanted:
        listener(Notice("Bundle adjustment cannot improve the poses, so they stay as they are."))
    return LoadedCapture(capture, data, None, time.monotonic() - began, adjusted=changed)


def reload_capture(run: Run, data: Path, listener: Listener) -> LoadedCapture:
    """The photos, their poses and the split are the run's own, whatever would be chosen now."""
    manifest, began, seeds = run.manifest, time.monotonic(), run.load_points()
    photos = manifest.photos
    if manifest.prepared is None and run.config.init is not None and not has_poses(data):
        data = manifest.capture  # the project that those photos were added to
    if manifest.prepared is None:
        listing = read_listing(data)
        poses = {entry.name: entry.camera_from_world for entry in listing.train + listing.test}
        for photo in photos:
            pose = poses.get(photo.whole_name)  # read on another machine, its last bits may differ
            if pose is not None and photo.face is not None:
                pose = photo.face.rotation @ pose
            own = photo.camera.camera_from_world
            if pose is None or not (manifest.adjusted or np.allclose(pose, own, 1e-12, 1e-9)):
                raise not_the_same(run, data, f"{photo.name} has another pose, or none")
        if unused := sorted(poses.keys() - {photo.whole_name for photo in photos}):
            listener(Notice(f"{run.folder} began without {some_of(unused)}, and goes on so."))
        seeds = seeds or listing.seeds
    root = photo_root(run, data, photos, listener)
    capture = Capture(root, manifest.train, manifest.test, seeds, ())
    capture = capture.with_photos(as_first_decoded(run, below(root, photos)))
    preparing = 0.0 if manifest.prepared is None else time.monotonic() - began
    return LoadedCapture(capture, data, manifest.prepared, preparing)


def _with_digests(capture: Capture, digests: Sequence[str | None]) -> Capture:
    pairs = zip(capture.photos, digests, strict=True)
    return capture.with_photos([replace(photo, digest=digest) for photo, digest in pairs])


def check_times(capture: Capture, config: Config) -> tuple[str, ...]:
    """Refuses a dynamic run with no times, and returns a hint for a static one that has some."""
    timed = moves(range_of(photo.camera for photo in capture.train))
    if config.method == "dynamic" and not timed:
        raise has_no_times(capture.root)
    hint = "The photos have times. If anything in them moves, train with --method dynamic."
    return (hint,) if timed and config.method != "dynamic" else ()


def has_no_times(data: Path) -> ImpastoError:
    return ImpastoError(
        f"--method dynamic needs a time for each photo, and {data} has none that differ. Give a "
        'video, a folder of videos of one event, or a transforms file with a "time" in each frame.'
    )
