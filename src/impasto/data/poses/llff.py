"""LLFF's poses_bounds.npy: a row for each photo, in the order of their names."""

from collections.abc import Sequence
from pathlib import Path
from tokenize import TokenError

import numpy as np

from impasto.core.camera import Array
from impasto.core.errors import ImpastoError
from impasto.data.files import IMAGE_FOLDERS, VIDEO_SUFFIXES, files_under, is_file
from impasto.data.images.masks import find_mask
from impasto.data.lenses import Lens
from impasto.data.limits import MAX_PHOTOS, is_image_side, require_at_most
from impasto.data.poses.listing import Entry, Listing, pose_from_axes

POSES_FILE = "poses_bounds.npy"
_REMEDY = "Copy it again, or remove it to have the photos posed afresh."


def read_llff(path: Path) -> Listing:
    rows, root = _read_rows(path), path.parent
    found = {folder: files_under(root / folder) for folder in IMAGE_FOLDERS}
    folder = next((name for name, photos in found.items() if len(photos) == len(rows)), None)
    if folder is None:
        raise ImpastoError(
            f"{path} has {len(rows)} poses, and {root / 'images'} has {len(found['images'])} "
            "photos. It stores no names, so the counts must match: put the photos back, or "
            "remove it to have them posed afresh."
        )
    entries = zip(found[folder], rows[:, :15].reshape(-1, 3, 5), strict=True)
    return Listing(path, tuple(_entry(path, root / folder, *entry) for entry in entries))


def rig_videos(folder: Path) -> list[str]:
    """Neural 3D Video's layout has a video for each pose, beside the file, in place of photos."""
    if not is_file(folder / POSES_FILE) or any(files_under(folder / f) for f in IMAGE_FOLDERS):
        return []
    return [name for name in files_under(folder, VIDEO_SUFFIXES) if "/" not in name]


def read_rig(path: Path, videos: Sequence[str]) -> list[Entry]:
    rows = _read_rows(path)
    if len(rows) != len(videos):
        raise ImpastoError(
            f"{path} has {len(rows)} poses, and its folder has {len(videos)} videos. It stores no "
            "names, so the counts must match."
        )
    blocks = rows[:, :15].reshape(-1, 3, 5)
    return [_entry(path, path.parent, *pair) for pair in zip(videos, blocks, strict=True)]


def _read_rows(path: Path) -> Array:
    try:
        rows = np.lib.format.open_memmap(path, "r")  # so a damaged header allocates nothing
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError) as error:
        raise ImpastoError(f"{path} is cut short or damaged: {error}. {_REMEDY}") from error
    if rows.ndim != 2 or rows.shape[1] != 17 or rows.dtype.kind != "f":
        raise ImpastoError(f"{path} holds {rows.dtype} {rows.shape}, not rows of 17. {_REMEDY}")
    require_at_most(MAX_PHOTOS, len(rows), "photos", path)
    return np.array(rows, dtype=np.float64)


def _entry(path: Path, images: Path, name: str, block: Array) -> Entry:
    down, right, back, eye, (height, width, focal) = block.T
    pose = None
    if np.isfinite(block).all():
        pose = pose_from_axes(np.column_stack([right, down, -back]), eye)
        if pose is None or not (is_image_side(width) and is_image_side(height) and focal > 0):
            raise ImpastoError(f"{path} has an impossible camera for {name}. {_REMEDY}")

    def lens_for(_width: int, _height: int) -> Lens:
        return Lens.of(
            "SIMPLE_PINHOLE", round(width), round(height), (focal, width / 2, height / 2)
        )

    return Entry(name, images / name, pose, lens_for, find_mask(path.parent, images, name))
