"""From the cameras in a tool's file to a Listing, by finding their photos on this machine."""

import os
import posixpath
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from impasto.core.camera import Array
from impasto.core.files.naming import some_of
from impasto.data.files import IMAGE_FOLDERS, files_under, is_file, loose_name
from impasto.data.images.decoding import read_header
from impasto.data.images.masks import find_mask
from impasto.data.lenses import Lens
from impasto.data.limits import MAX_PHOTOS, require_at_most
from impasto.data.poses.listing import Entry, Listing, is_foreign, pose_from_axes, posix_name
from impasto.data.poses.tools.parsing import damaged

LensFor = Callable[[int, int], Lens]


class Shot(NamedTuple):
    label: str  # a path on any machine, perhaps without its extension
    camera_from_world: Array | None = None
    lens_for: LensFor = Lens.panorama  # never called for a shot without a pose


def fixed(lens: Lens) -> LensFor:
    return lambda _width, _height: lens


def pose_of(axes: Array, eye: Array, where: Path | str) -> Array:
    """As pose_from_axes, for files in which anything but a rotation is damage."""
    pose = pose_from_axes(axes, eye)
    if pose is None:
        raise damaged(where, "the camera's matrix is not a rotation")
    return pose


def largest_note(source: Path, sizes: Sequence[int], things: str) -> tuple[str, ...]:
    note = (
        f"{source} has {len(sizes)} {things}, each in its own coordinates. Using the largest, "
        f"with {max(sizes, default=0)} of {sum(sizes)} photos."
    )
    return (note,) if len(sizes) > 1 else ()


def listing_of(source: Path, root: Path, shots: Sequence[Shot], notes: Sequence[str]) -> Listing:
    """`root` is the folder to search for photos."""
    require_at_most(MAX_PHOTOS, len(shots), "photos", source)
    if all(shot.camera_from_world is None for shot in shots):
        raise damaged(source, "it has no aligned camera", "Align the photos, and export it again.")
    if not all(shot.label.strip() for shot in shots):
        raise damaged(source, "a camera has no photo's name")
    labels = [posix_name(shot.label.strip()) for shot in shots]
    paths, ambiguous = _locate(labels, source.parent, root)
    if not any(paths) and not ambiguous and is_file(source) and root == source.parent:
        above = root.resolve().parent / "images"  # exports often have a folder of their own
        paths, ambiguous = _locate(labels, above, above)
    folders = [path.parent for path in paths if path]
    images = root / "images"
    if folders and not all(folder.is_relative_to(images) for folder in folders):
        images = _common_folder(folders)
    entries = []
    for shot, label, path in zip(shots, labels, paths, strict=True):
        if path is None:
            name = posixpath.basename(label) if is_foreign(label) else label
            # A path that was refused as ambiguous must not lead to a photo.
            missing = images / (f"{name} (ambiguous)" if is_file(images / name) else name)
            entries.append(Entry(name, missing, shot.camera_from_world, shot.lens_for))
        else:
            name = Path(os.path.relpath(path, images)).as_posix()
            mask = find_mask(root, images, name)
            if mask is None and images.name in IMAGE_FOLDERS and images.parent != root:
                mask = find_mask(images.parent, images, name)
            entries.append(Entry(name, path, shot.camera_from_world, shot.lens_for, mask))
    if ambiguous:
        cause = f"{len(ambiguous)} of its names do not single out one photo ({some_of(ambiguous)})"
        remedy = "Give each photo its own name, or move the other copies away."
        if not folders:
            raise damaged(source, cause, remedy)
        notes = (*notes, f"{source}: {cause}, so they are left out. {remedy}")
    entries.sort(key=lambda entry: entry.name)
    rough = "their lens has no distortion" if _lacks_distortion(entries) else None
    return Listing(source, tuple(entries), warnings=tuple(notes), rough=rough)


def _lacks_distortion(entries: Sequence[Entry]) -> bool:
    """These programs pose photos as the camera took them, and every real lens has some."""
    for entry in entries:
        if entry.camera_from_world is not None and (header := read_header(entry.path)):
            return entry.lens_for(*header.size).is_pinhole
    return False


def _common_folder(folders: Sequence[Path]) -> Path:
    mixed = len({folder.is_absolute() for folder in folders}) > 1
    return Path(os.path.commonpath({f.absolute() if mixed else f for f in folders}))


def _parts(name: str) -> list[str]:
    """From the file's name upwards, spelled so that case and accents do not matter."""
    return loose_name(name).split("/")[::-1]


def _locate(labels: Sequence[str], beside: Path, root: Path) -> tuple[list[Path | None], list[str]]:
    """Each label's photo, and the labels that fit several photos or share one."""
    index: defaultdict[str, list[tuple[Path, list[str]]]] = defaultdict(list)
    for name in files_under(root):
        base, *folders = _parts(name)
        for key in (base, posixpath.splitext(base)[0]):
            index[key].append((root / name, folders))
    homes = (root / "images", root, beside)  # the likeliest is last
    claims: defaultdict[Path, list[tuple[int, int]]] = defaultdict(list)
    ambiguous = set()
    for number, label in enumerate(labels):
        base, *folders = _parts(label)
        ranks: defaultdict[tuple[int, int], list[Path]] = defaultdict(list)
        for path, above in index.get(base, ()):
            shared = len(os.path.commonprefix([folders, above]))  # noqa: RUF071
            home = path.parents[shared]
            rank = max((n for n, place in enumerate(homes) if place == home), default=-1)
            ranks[shared, rank].append(path)
        best = max(ranks, default=(0, 0))
        if len(ranks[best]) != 1 and is_file(beside / label):  # an absolute path may still hold
            ranks[best] = [beside / label]
        if len(ranks[best]) == 1:
            claims[ranks[best][0]].append((best[0], number))
        elif ranks[best]:
            ambiguous.add(number)
    paths: list[Path | None] = [None] * len(labels)
    for path, claimants in claims.items():
        winners = [number for shared, number in claimants if shared == max(claimants)[0]]
        if len(winners) == 1:
            paths[winners[0]] = path
        else:
            ambiguous.update(winners)
    return paths, sorted(labels[number] for number in ambiguous)
