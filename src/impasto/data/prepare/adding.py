"""Makes a project of a run's photos and some more, which are posed in the run's coordinates."""

import posixpath
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import count
from pathlib import Path

import torch

from impasto.core.callbacks import Report
from impasto.core.errors import ImpastoError
from impasto.core.options import PrepareOptions
from impasto.data.capture import Photo
from impasto.data.prepare.photos import project_names
from impasto.data.prepare.posed_copies import copy_posed
from impasto.data.prepare.project import Prepared, by_cause, describe, gather, moved_beside, pose
from impasto.data.prepare.source import Source
from impasto.data.prepare.staging import staging
from impasto.data.sfm.job import Contents


def project_with(
    old: Sequence[Photo],
    digests: Sequence[str],
    source: Source,
    options: PrepareOptions,
    report: Report,
    beside: Path,
) -> Prepared:
    """It goes next to `beside`, and not in the cache, as no one source could make it again.

    `digests` are those of the files that the old photos came from.
    """
    names = _names_of(old)
    source = _apart_from(names, source)
    with staging(beside.resolve().parent) as staged:
        gather(source, staged, options, report, fewest=1)
        new = Contents.read(staged)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            copies = list(
                pool.map(lambda p, n: copy_posed(p, n, staged, options.resolution), old, names)
            )
        masks = [f"{name}.png" for name, photo in zip(names, old, strict=True) if photo.is_masked]
        # The new ones' offsets are from another origin than the run's, which has its unit already.
        added = [replace(photo, offset=None) for photo in new.photos]
        every = sorted({*digests, *new.digests})
        replace(new, photos=copies + added, masks=[*new.masks, *masks], digests=every).write(staged)
        pose(source, staged, report)
        failures = Contents.read(staged).failures
        if all(photo.name in failures for photo in added):
            raise ImpastoError(
                f"None of the new photos of {source.path} could be posed beside the run's. "
                f"{by_cause(failures)} Take some that overlap the old ones by two thirds."
            )
        return describe(source, moved_beside(staged, beside))


def _names_of(old: Sequence[Photo]) -> list[str]:
    alpha = [photo.path.suffix.lower() == ".png" for photo in old]
    inside = [photo.name.replace("../", "").lstrip("/") for photo in old]
    return project_names(inside, alpha)


def _apart_from(names: Sequence[str], source: Source) -> Source:
    """A camera may have counted from one again, so the new files may need a folder."""
    taken = {posixpath.splitext(name)[0].casefold() for name in names}
    stems = {posixpath.splitext(file.name)[0].casefold() for file in source.photos}
    if not source.videos and not stems & taken:
        return source
    tops = {stem.partition("/")[0] for stem in taken}
    folder = next(name for n in count(1) if (name := f"added-{n}") not in tops)
    photos, videos = (
        tuple(replace(f, name=f"{folder}/{f.name}") for f in files)
        for files in (source.photos, source.videos)
    )
    return replace(source, photos=photos, videos=videos, is_whole=False)
