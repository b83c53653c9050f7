"""From a path to a Capture: recognise its format, split it, and check its photos."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from impasto.core.errors import ImpastoError
from impasto.data.blender import LONE_FILE, TRAIN_FILE, read_transforms
from impasto.data.capture import Capture
from impasto.data.colmap import find_models, read_colmap
from impasto.data.files import is_file, reading
from impasto.data.inspection import Inspector
from impasto.data.listing import Entry, Listing, some_of
from impasto.data.llff import POSES_FILE, read_llff
from impasto.data.masks import unmatched_masks


def has_poses(path: Path) -> bool:
    with reading(path):
        return _reader_for(path) is not None


def read_capture(
    path: Path, test_every: int | None = None, unlisted: Sequence[str] = ()
) -> Capture:
    """Read a folder with poses, or a pose file, without decoding any photo.

    Every photo is for training, unless the capture has a test split of its own or `test_every`
    holds out every Nth by name, starting with the first. Names in `unlisted` count towards that.
    """
    if test_every is not None and test_every < 2:
        raise ImpastoError(
            f"--test-every {test_every} leaves nothing of {path} to train on. Use 2 or more."
        )
    with reading(path):
        read = _reader_for(path)
        if read is None:
            raise ImpastoError(f"{path} has no camera poses. `impasto prepare` computes them.")
        listing = _split(_without_repeats(read()), test_every, unlisted)

    inspector = Inspector(listing.source)
    train, test = inspector.photos(listing.train), inspector.photos(listing.test)
    if not train:
        cause = inspector.skipped_summary() or ("all are held out" if test else "it lists none")
        raise ImpastoError(
            f"{listing.source} leaves no photo to train on: {cause}. "
            "Put the photos where it expects them, or compute the poses again."
        )
    root, warnings = path if path.is_dir() else path.parent, listing.warnings + inspector.warnings()
    warnings += unmatched_masks(root, [photo.mask for photo in train + test])
    applied = listing.applied_transform
    return Capture(root, train, test, listing.seeds, inspector.has_alpha, warnings, applied)


def _reader_for(path: Path) -> Callable[[], Listing] | None:
    if not path.exists():
        raise ImpastoError(f"{path} does not exist. Give a folder of photos, or a video.")
    if not path.is_dir():
        read = {".json": read_transforms, ".npy": read_llff}.get(path.suffix.lower())
        return read and partial(read, path)
    if is_file(path / TRAIN_FILE):
        return partial(read_transforms, path / TRAIN_FILE)
    if models := find_models(path):
        return partial(_model_or_transforms, path, models)
    return next(filter(None, (_file_reader(path / name) for name in (LONE_FILE, POSES_FILE))), None)


def _file_reader(path: Path) -> Callable[[], Listing] | None:
    return _reader_for(path) if is_file(path) else None


def _model_or_transforms(root: Path, models: Sequence[Path]) -> Listing:
    """The model has seed points, but the file converted from it may have gained more."""
    if not is_file(root / LONE_FILE):
        return read_colmap(root, models)
    try:
        listing = read_transforms(root / LONE_FILE)
        if listing.seeds or listing.test or any(entry.mask for entry in listing.train):
            return _warn(listing, f"Using the {LONE_FILE} in {root}, not its COLMAP model.")
        cause = ""
    except ImpastoError as error:
        cause = f" {error}"
    warning = f"Using the COLMAP model in {root}, not its {LONE_FILE}.{cause}"
    return _warn(read_colmap(root, models), warning)


def _warn(listing: Listing, warning: str) -> Listing:
    return replace(listing, warnings=(*listing.warnings, warning))


def _without_repeats(listing: Listing) -> Listing:
    """Keep each photo's first entry, so that none is both fitted and scored."""
    seen: set[Path] = set()
    repeats: list[str] = []

    def firsts(entries: Sequence[Entry]) -> tuple[Entry, ...]:
        kept = []
        for entry in entries:
            if entry.path in seen:
                repeats.append(entry.name)
            else:
                seen.add(entry.path)
                kept.append(entry)
        return tuple(kept)

    listing = replace(listing, train=firsts(listing.train), test=firsts(listing.test))
    if not repeats:
        return listing
    names = some_of(repeats)
    return _warn(listing, f"Using only the first entry of photos listed twice: {names}.")


def _split(listing: Listing, test_every: int | None, unlisted: Sequence[str]) -> Listing:
    if test_every is None:
        return listing
    if listing.test:
        return _warn(listing, "Ignoring --test-every: the capture has a test split of its own.")
    held_out = set(sorted([*(entry.name for entry in listing.train), *unlisted])[::test_every])
    return replace(
        listing,
        train=tuple(entry for entry in listing.train if entry.name not in held_out),
        test=tuple(entry for entry in listing.train if entry.name in held_out),
    )
