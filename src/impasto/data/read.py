"""From a path to a Capture: recognise its format, split it, and check its photos."""

import posixpath
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from impasto.core.errors import ImpastoError
from impasto.core.files.naming import MOST_NAMED, some_of
from impasto.data.archives import unpacked
from impasto.data.capture import Capture
from impasto.data.depth.files import find_depth, has_depth_folder
from impasto.data.files import files_under, is_file, reading
from impasto.data.images.masks import unmatched_masks
from impasto.data.poses.blender import LONE_FILE, TRAIN_FILE, read_transforms
from impasto.data.poses.colmap import find_models, read_colmap
from impasto.data.poses.inspection import Inspector
from impasto.data.poses.listing import Entry, Listing
from impasto.data.poses.llff import POSES_FILE, read_llff, rig_videos
from impasto.data.poses.tools.finding import reader_in, reader_of
from impasto.data.sfm.job import CONTENTS, Contents
from impasto.data.true_scale import with_true_scale

# The ending of a picture that goes with a photo, as r_0_depth_0001.png does with r_0.png.
_COMPANION = re.compile(r"[._-](depth|disp|normal|mask|alpha).*")


def has_poses(path: Path) -> bool:
    with reading(path):
        return _reader_for(unpacked(path)) is not None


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
    listing = _split(read_listing(path), test_every, unlisted)
    inspector = Inspector(listing.source)
    train, test = inspector.photos(listing.train), inspector.photos(listing.test)
    inspector.require_most_in_shape(len(train + test))
    if not train:
        cause = inspector.skipped_summary() or ("all are held out" if test else "it lists none")
        raise ImpastoError(
            f"{listing.source} leaves no photo to train on: {cause}. "
            "Put the photos where it expects them, or compute the poses again."
        )
    root, warnings = root_of(path), listing.warnings + inspector.warnings()
    warnings += unmatched_masks(root, [photo.mask for photo in train + test])
    with reading(path):
        warnings += _unlisted_photos(root, listing, unlisted)
    capture = Capture(root, train, test, listing.seeds, warnings, listing.applied_transform)
    capture = replace(capture, metres=listing.metres, up=listing.up, rough=listing.rough)
    return with_true_scale(capture, listing.offsets)


def read_listing(path: Path) -> Listing:
    with reading(path):
        read = _reader_for(unpacked(path))
        if read is None:
            raise ImpastoError(f"{path} has no camera poses. `impasto prepare` computes them.")
        return _with_depth_maps(_without_repeats(read()), root_of(path))


def root_of(path: Path) -> Path:
    """The folder that a posed capture's paths start from."""
    path = unpacked(path)
    return path.parent if path.is_file() else path


def _with_depth_maps(listing: Listing, root: Path) -> Listing:
    """Those in a folder of their own, for photos whose pose file names none."""
    if not has_depth_folder(root):
        return listing
    train = tuple(replace(e, depth=e.depth or find_depth(root, e.name)) for e in listing.train)
    if any(entry.depth for entry in train):
        return replace(listing, train=train)
    return _warn(
        listing,
        f"No photo has a map in the depth folder of {root}. That of a.jpg should be named a.png, "
        "a.exr, a.tif or a.npy.",
    )


def _unlisted_photos(root: Path, listing: Listing, known: Sequence[str]) -> tuple[str, ...]:
    """A note, if photos that have no pose lie among those that do."""
    entries = listing.train + listing.test
    listed = {e.path for e in entries} | {e.mask.path for e in entries if e.mask}
    listed |= {entry.depth.path for entry in entries if entry.depth}
    stems = {entry.path.stem for entry in entries}
    folders = {entry.path.parent for entry in entries}
    found = {folder / name for folder in folders - {root} for name in files_under(folder)}
    if root in folders:  # its sub-folders may hold anything
        found |= {root / name for name in files_under(root) if "/" not in name}
    known_names = {posixpath.basename(name) for name in known}
    names = [
        str(path)
        for path in sorted(found - listed)
        if path.name not in known_names and _COMPANION.sub("", path.stem) not in stems
    ]
    note = (
        f"{listing.source} has no pose for {len(names)} more photos, which are not used: "
        f"{some_of(names, MOST_NAMED)}. To use them, pose all the photos with `impasto prepare`."
    )
    return (note,) if names else ()


def _reader_for(path: Path) -> Callable[[], Listing] | None:
    if not path.exists():
        raise ImpastoError(f"{path} does not exist. Give a folder of photos, or a video.")
    if not path.is_dir():
        read = {".json": read_transforms, ".npy": read_llff}.get(path.suffix.lower())
        return reader_of(path) or (read and partial(read, path))
    if is_file(path / TRAIN_FILE):
        return partial(read_transforms, path / TRAIN_FILE)
    if models := find_models(path):
        return partial(_model_or_transforms, path, models)
    names = (LONE_FILE,) if rig_videos(path) else (LONE_FILE, POSES_FILE)
    found = next(filter(None, (_file_reader(path / name) for name in names)), None)
    return found or reader_in(path)


def _file_reader(path: Path) -> Callable[[], Listing] | None:
    return _reader_for(path) if is_file(path) else None


def _model_or_transforms(root: Path, models: Sequence[Path]) -> Listing:
    """The model has seed points, but the file converted from it may have gained more."""
    if not is_file(root / LONE_FILE):
        return _with_contents(read_colmap(root, models), root)
    try:
        listing = read_transforms(root / LONE_FILE)
        if listing.seeds or listing.test or any(entry.mask for entry in listing.train):
            return _warn(listing, f"Using the {LONE_FILE} in {root}, not its COLMAP model.")
        cause = ""
    except ImpastoError as error:
        cause = f" {error}"
    warning = f"Using the COLMAP model in {root}, not its {LONE_FILE}.{cause}"
    return _warn(_with_contents(read_colmap(root, models), root), warning)


def _with_contents(listing: Listing, root: Path) -> Listing:
    """COLMAP stores neither times nor places, so `prepare` lists them beside the model."""
    try:
        photos = Contents.read(root).photos if is_file(root / CONTENTS) else []
        times = {photo.name: float(photo.time) for photo in photos if photo.time is not None}
    except (ValueError, KeyError, TypeError) as error:
        return _warn(listing, f"Ignoring {root / CONTENTS}, which is damaged ({error!r:.100}).")
    timed = tuple(replace(entry, time=times.get(entry.name, 0.0)) for entry in listing.train)
    return replace(listing, train=timed, offsets={photo.name: photo.offset for photo in photos})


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
    if cameras := _fixed_cameras(listing.train):
        held_out = {name for names in cameras[::test_every] for name in names}
    return replace(
        listing,
        train=tuple(entry for entry in listing.train if entry.name not in held_out),
        test=tuple(entry for entry in listing.train if entry.name in held_out),
    )


def _fixed_cameras(entries: Sequence[Entry]) -> list[list[str]]:
    """The names in each folder, if there are several and each holds one pose at changing times."""
    folders: dict[str, list[Entry]] = {}
    for entry in sorted(entries, key=lambda entry: entry.name):
        folders.setdefault(posixpath.dirname(entry.name), []).append(entry)
    for group in folders.values():
        poses = {e.camera_from_world.tobytes() for e in group if e.camera_from_world is not None}
        if len(folders) == 1 or len(poses) > 1 or len({entry.time for entry in group}) == 1:
            return []
    return [[entry.name for entry in group] for group in folders.values()]
