"""With --init, poses the raw photos that are new to that run beside its own."""

import posixpath
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch

from impasto.core.errors import ImpastoError
from impasto.data.capture import Photo
from impasto.data.images.decoding import UndecodableError, decode
from impasto.data.prepare.adding import project_with
from impasto.data.prepare.project import Prepared
from impasto.data.prepare.source import Source, SourceFile
from impasto.data.sfm.job import FEWEST_PHOTOS, Contents
from impasto.run.config import Config
from impasto.run.folder import Run
from impasto.train.events import Listener, Notice, reporter
from impasto.train.startup.init_run import run_named_by
from impasto.train.startup.locating import locate_photos, preparation_for

SAME_PICTURE = 0.9  # a correlation
_SIDE = 24  # pixels


def added_to_init(
    source: Source, folder: Path, config: Config, listener: Listener
) -> Prepared | None:
    """A project of both, next to the new run's `folder`. None if there is nothing to add."""
    run = run_named_by(config)
    if run is None or config.method == "dynamic" or source.rig is not None:
        return None
    new, own = _new_to(run, source), run.manifest.photos
    same_place = source.path.resolve() == run.manifest.capture
    has_digests = all(photo.digest for photo in own)
    # 0.1.0 stored no digests, so its videos, and the photos that it left out, would seem new.
    if not (new.photos or new.videos) or (same_place and not has_digests):
        return None
    if same_place and has_digests:  # the user may have removed some
        own = tuple(photo for photo in own if photo.digest in source.digests)
    old: tuple[Photo, ...] = ()
    for place in (run.manifest.capture, source.path):
        with suppress(ImpastoError):
            old = old or locate_photos(run, place, own, listener)
    if len(old) < FEWEST_PHOTOS:
        note = f"The photos of {run.folder} are gone or changed, so these are posed afresh."
        listener(Notice(note))
        return None
    if any(photo.depth for photo in old):
        listener(Notice(f"The depth maps of {run.folder} are not used again. Its scene is."))
    options, report = preparation_for(config), reporter(listener)
    project = project_with(old, _known_digests(run), new, options, report, folder)
    note = f"{project.folder} holds the photos of {run.folder} and the new ones"
    listener(Notice(f"{note}, in that run's coordinates. The new run needs it."))
    return project


def _known_digests(run: Run) -> list[str]:
    """Of the files that it was given, through any photos that were added before."""
    digests = {photo.digest for photo in run.manifest.photos if photo.digest}
    digests |= set(run.manifest.unused)
    with suppress(OSError, ValueError):
        digests |= set(Contents.read(run.manifest.capture).digests)
    return sorted(digests)


def _new_to(run: Run, source: Source) -> Source:
    """A copy that was shrunk or saved again is not new, or a held-out photo would be fitted."""
    digests = set(_known_digests(run))
    thumbnails: dict[str, list[Path]] = {}
    for photo, path in zip(run.manifest.photos, run.thumbnails(), strict=True):
        thumbnails.setdefault(_stem(photo.name), []).append(path)

    def is_new(file: SourceFile) -> bool:
        namesakes = thumbnails.get(_stem(file.name), [])
        return file.digest not in digests and not any(_shows(path, file) for path in namesakes)

    return replace(
        source,
        photos=tuple(filter(is_new, source.photos)),
        videos=tuple(filter(is_new, source.videos)),
    )


def _stem(name: str) -> str:
    return posixpath.splitext(posixpath.basename(name))[0]


def _shows(thumbnail: Path, file: SourceFile) -> bool:
    """The thumbnail is upright and undistorted, so only broad shapes are compared, every way up."""
    try:
        ours, theirs = (decode(path, (_SIDE, _SIDE))[:3].float() for path in (thumbnail, file.path))
    except UndecodableError:
        return False
    pairs = (torch.stack([ours, theirs.rot90(turns, (1, 2))]).flatten(1) for turns in range(4))
    return any(torch.corrcoef(pair)[0, 1] > SAME_PICTURE for pair in pairs)
