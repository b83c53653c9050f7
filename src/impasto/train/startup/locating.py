"""Finds a run's photos again, and checks that they have not changed."""

import posixpath
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from os import PathLike
from os.path import relpath
from pathlib import Path

import torch

from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import remove_own
from impasto.core.options import PrepareOptions
from impasto.data.capture import Mask, Photo
from impasto.data.digests import digest_of
from impasto.data.files import reading
from impasto.data.read import root_of
from impasto.data.sfm.job import IMAGES
from impasto.run.config import Config
from impasto.run.folder import Run
from impasto.run.thumbnail_check import as_first_decoded
from impasto.train.events import Listener, reporter


def locate_photos(
    run: Run, data: str | PathLike[str] | None, photos: Sequence[Photo], listener: Listener
) -> tuple[Photo, ...]:
    """Some of the run's photos, where they are now. `data` is where its capture has moved to."""
    place = run.manifest.capture if data is None else Path(data)
    if not place.exists():
        raise ImpastoError(f"{place} is missing. If the capture has moved, give it with --data.")
    return as_first_decoded(run, below(photo_root(run, place, photos, listener), tuple(photos)))


def photo_root(run: Run, data: Path, photos: Sequence[Photo], listener: Listener) -> Path:
    """The folder that the run's photo paths start from, with these photos in it, unchanged."""
    if run.manifest.prepared is not None:
        return _prepared_root(run, run.manifest.prepared, data, photos, listener)
    found = below(root_of(data), tuple(photos))
    for photo, digest in zip(found, digests_of(found), strict=True):
        if not photo.path.is_file():
            raise not_the_same(run, data, f"{photo.path} is missing")
        if photo.digest not in (None, digest):  # 0.1.0 stored none
            raise not_the_same(run, data, f"{photo.name} or its mask has changed")
    return root_of(data)


def _prepared_root(
    run: Run, key: str, data: Path, photos: Sequence[Photo], listener: Listener
) -> Path:
    """The cache only saves time: whatever it lacks is made again from the source."""
    from impasto.data.prepare.cached import project_folder
    from impasto.data.prepare.remaking import remake, sources_of
    from impasto.data.prepare.source import find_source

    source, options = find_source(data), preparation_for(run.config)
    names = names_in_project(photos)
    if all(photo.digest for photo in photos):
        by_digest = {file.digest: file for file in source.photos + source.videos}
        files = [by_digest.get(photo.digest or "") for photo in photos]
    else:  # 0.1.0 stored none
        files = sources_of(source, names)
    project, wanted = project_folder(key, data), {}
    for photo, name, file in zip(photos, names, files, strict=True):
        if file is None:
            raise not_the_same(run, data, f"the original of {name} has changed, or is missing")
        paths = [photo.path, *([photo.mask.path] if photo.mask else [])]
        paths += filter(None, photo.depth[:2] if photo.depth else ())
        if not all((project / path).is_file() for path in paths):
            wanted[name] = file
    if wanted:
        remake(source, wanted, project, options, reporter(listener))
        remade = [photo for photo, name in zip(photos, names, strict=True) if name in wanted]
        try:
            as_first_decoded(run, below(project, tuple(remade)))
        except ImpastoError:  # or the cache would keep them once the originals were back
            remove_own(project, [str(photo.path) for photo in remade])
            raise
    return project


def names_in_project(photos: Sequence[Photo]) -> list[str]:
    return [posixpath.relpath(photo.path.as_posix(), IMAGES) for photo in photos]


def digests_of(photos: Sequence[Photo]) -> list[str]:
    def digest(files: tuple[Path, Mask | None]) -> str:
        with reading(files[0]):
            return digest_of(*files)

    distinct = dict.fromkeys((photo.path, photo.mask) for photo in photos)  # faces share a file
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        found = dict(zip(distinct, pool.map(digest, distinct), strict=True))
    return [found[photo.path, photo.mask] for photo in photos]


def not_the_same(run: Run, data: Path, cause: str) -> ImpastoError:
    return ImpastoError(
        f"The photos or poses in {data} are not those that {run.folder} began with: {cause}. "
        "Give the same capture, or start a new run."
    )


def relative_to(root: Path, photos: tuple[Photo, ...]) -> tuple[Photo, ...]:
    def relative(path: Path) -> Path:
        if path.is_relative_to(root):
            return path.relative_to(root)
        whole, start = path.parent.resolve() / path.name, root.resolve()  # past any link
        return Path(relpath(whole, start)) if whole.drive == start.drive else whole

    return tuple(photo.with_paths(relative) for photo in photos)


def below(root: Path, photos: tuple[Photo, ...]) -> tuple[Photo, ...]:
    return tuple(photo.with_paths(root.joinpath) for photo in photos)


def preparation_for(config: Config) -> PrepareOptions:
    usual = PrepareOptions()
    resolution = max(usual.resolution, config.data.resolution)
    return replace(usual, resolution=resolution, dynamic=config.method == "dynamic")
