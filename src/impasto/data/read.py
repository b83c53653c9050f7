"""From a folder to a Capture: recognise its format, split it, and check its photos."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from impasto.core.camera import Camera
from impasto.core.errors import ImpastoError
from impasto.data.blender import LONE_FILE, TRAIN_FILE, read_transforms
from impasto.data.capture import Capture, Photo
from impasto.data.colmap import find_models, read_colmap
from impasto.data.files import is_file
from impasto.data.images import Size, read_header
from impasto.data.listing import Entry, Listing

_NAMES_SHOWN = 3


def read_capture(path: Path, test_every: int | None = None) -> Capture:
    """Read a COLMAP project or a folder of transforms files, without decoding any photo.

    Every photo is for training, unless the capture has a test split of its own or `test_every`
    holds out every Nth by name, starting with the first.
    """
    if test_every is not None and test_every < 2:
        raise ImpastoError(
            f"--test-every {test_every} leaves nothing of {path} to train on. Use 2 or more."
        )
    try:
        listing = _read_listing(path)
    except OSError as error:
        raise ImpastoError(
            f"Cannot read {error.filename or path}: {error.strerror or error}. "
            "Check the path, and that you may read it."
        ) from error
    listing = _split(_without_repeats(listing), test_every)

    inspector = _Inspector()
    train, test = inspector.photos(listing.train), inspector.photos(listing.test)
    if not train:
        cause = inspector.skipped_summary() or ("all are held out" if test else "it lists none")
        raise ImpastoError(
            f"{listing.source} leaves no photo to train on: {cause}. "
            "Put the photos where it expects them, or compute the poses again."
        )
    warnings = listing.warnings + inspector.warnings()
    return Capture(path, train, test, listing.seeds, inspector.has_alpha, warnings)


def _read_listing(root: Path) -> Listing:
    if not root.is_dir():
        problem = "is not a folder" if root.exists() else "does not exist"
        raise ImpastoError(f"{root} {problem}. Give the folder that holds the photos and poses.")
    if is_file(root / TRAIN_FILE):
        return read_transforms(root / TRAIN_FILE)
    # A model is preferred to a transforms.json converted from it, because it has seed points.
    if models := find_models(root):
        listing = read_colmap(root, models)
        if is_file(root / LONE_FILE):
            return _warn(listing, f"Using the COLMAP model in {root}, not its {LONE_FILE}.")
        return listing
    if is_file(root / LONE_FILE):
        return read_transforms(root / LONE_FILE)
    raise ImpastoError(
        f"{root} has no camera poses: no COLMAP model (such as sparse/0), {TRAIN_FILE} or "
        f"{LONE_FILE}. Pose the photos with COLMAP, then run `colmap image_undistorter`."
    )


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
    return _warn(listing, f"Using only the first entry of photos listed twice: {_some(repeats)}.")


def _split(listing: Listing, test_every: int | None) -> Listing:
    if test_every is None:
        return listing
    if listing.test:
        return _warn(listing, "Ignoring --test-every: the capture has a test split of its own.")
    held_out = set(sorted(entry.name for entry in listing.train)[::test_every])
    return replace(
        listing,
        train=tuple(entry for entry in listing.train if entry.name not in held_out),
        test=tuple(entry for entry in listing.train if entry.name in held_out),
    )


class _Inspector:
    """Opens each entry's image header, and remembers what the user should hear about."""

    def __init__(self) -> None:
        self.has_alpha = False
        self._skipped: defaultdict[str, list[str]] = defaultdict(list)  # paths by reason
        self._reshaped: list[str] = []

    def photos(self, entries: Sequence[Entry]) -> tuple[Photo, ...]:
        return tuple(filter(None, map(self._photo, entries)))

    def skipped_summary(self) -> str:
        return "; ".join(
            f"{len(paths)} {reason} ({_some(paths)})" for reason, paths in self._skipped.items()
        )

    def warnings(self) -> tuple[str, ...]:
        warnings = []
        if self._skipped:
            warnings.append(f"Skipped photos: {self.skipped_summary()}.")
        if self._reshaped:
            warnings.append(
                f"Photos differ in shape from their cameras: {_some(self._reshaped)}. They are "
                "taken as stretched; if they were cropped or rotated, pose them again."
            )
        return tuple(warnings)

    def _photo(self, entry: Entry) -> Photo | None:
        header = read_header(entry.path)
        if header is None or entry.camera_for is None:
            unopened = "unreadable" if is_file(entry.path) else "missing"
            reason = unopened if header is None else "without a finite pose"
            self._skipped[reason].append(str(entry.path))
            return None
        camera = entry.camera_for(*header.size)
        if not _same_shape(camera, header.size):
            self._reshaped.append(entry.name)
        self.has_alpha |= header.has_alpha
        return Photo(entry.name, entry.path, camera.resized(*header.size))


def _same_shape(camera: Camera, size: Size) -> bool:
    """Whether one scale takes the camera to `size`, give or take a pixel of rounding a side."""
    x, y = size[0] / camera.width, size[1] / camera.height
    return abs(x - y) <= max(1, x) * (1 / camera.width + 1 / camera.height)


def _some(names: Sequence[str]) -> str:
    rest = len(names) - _NAMES_SHOWN
    return ", ".join(names[:_NAMES_SHOWN]) + (f" and {rest} more" if rest > 0 else "")
