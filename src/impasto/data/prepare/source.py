"""What the user gave: photos, or videos."""

import posixpath
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from impasto.core.errors import ImpastoError
from impasto.data.capture import Mask
from impasto.data.digests import digest_of
from impasto.data.files import PHOTO_SUFFIXES, VIDEO_SUFFIXES, files_under, reading
from impasto.data.images.masks import find_mask, unmatched_masks
from impasto.data.limits import MAX_UNPOSED_PHOTOS, require_at_most
from impasto.data.poses.foreign import maker_of, unused_poses
from impasto.data.poses.listing import some_of
from impasto.data.poses.llff import POSES_FILE, rig_videos
from impasto.data.sfm.job import FEWEST_PHOTOS


@dataclass(frozen=True)
class SourceFile:
    name: str  # below the folder that holds them all
    path: Path
    mask: Mask | None
    digest: str  # of its bytes, and its mask's


@dataclass(frozen=True)
class Source:
    path: Path
    photos: tuple[SourceFile, ...]
    videos: tuple[SourceFile, ...]  # only where there are no photos
    notes: tuple[str, ...]
    rig: SourceFile | None = None  # the poses of the videos, if they are from fixed cameras


def find_source(path: Path) -> Source:
    with reading(path):
        if not path.exists():
            raise ImpastoError(f"{path} does not exist. Give a folder of photos, or a video.")
        if path.suffix.lower() in PHOTO_SUFFIXES and not path.is_dir():
            raise too_few(path, 1)
        if maker := maker_of(path):
            raise ImpastoError(
                f"{path} holds {maker} poses, which impasto cannot read yet. Convert them to "
                "COLMAP or transforms.json, or give the folder of photos to have them posed afresh."
            )
        if not path.is_dir():
            return Source(path, (), _files(path.parent, [path.name], masked=False), ())
        if rig := rig_videos(path):
            (poses,) = _files(path, [POSES_FILE], masked=False)
            return Source(path, (), _files(path, rig, masked=False), (), poses)
        photos, videos = files_under(path), files_under(path, VIDEO_SUFFIXES)
        unused = unused_poses(path)
        if videos and len(photos) < FEWEST_PHOTOS:
            notes = [f"Using the videos, and not {some_of(photos)}."] if photos else []
            return Source(path, (), _files(path, videos, masked=False), (*notes, *unused))
        if not photos:
            raise ImpastoError(
                f"{path} has no photos, videos or poses. impasto reads JPEG, PNG, HEIC, TIFF and "
                "WebP photos; export raw files as one of those."
            )
        require_at_most(MAX_UNPOSED_PHOTOS, len(photos), "photos without poses", path)
        files = _files(path, photos, masked=True)
    firsts = {file.digest: file for file in reversed(files)}
    notes = [f"Using the photos, and not {some_of(videos)}."] if videos else []
    notes += unused + unmatched_masks(path, [file.mask for file in files])
    if copies := [file.name for file in files if firsts[file.digest] is not file]:
        notes.append(f"Skipped exact copies of other photos: {some_of(copies)}.")
    return Source(path, tuple(f for f in files if firsts[f.digest] is f), (), tuple(notes))


def too_few(path: Path, count: int, notes: Sequence[str] = ()) -> ImpastoError:
    problem = f"{path} gives {count} usable {'photo' if count == 1 else 'photos'}"
    remedy = "Walk around the subject, and take 30 or more photos, or a slow video."
    return ImpastoError(" ".join([f"{problem}, and poses need {FEWEST_PHOTOS}.", *notes, remedy]))


def _files(root: Path, names: list[str], *, masked: bool) -> tuple[SourceFile, ...]:
    folder = root / posixpath.commonpath([posixpath.dirname(name) for name in names])
    # Masks may be in the folder that was given, or beside it if that is a project's "images".
    places = [root, folder.resolve().parent] if folder.resolve().name == "images" else [root]

    def describe(whole_name: str) -> SourceFile:
        path = root / whole_name
        name = path.relative_to(folder).as_posix()
        masks = (find_mask(place, folder, name) for place in places if masked)
        mask = next(filter(None, masks), None)
        return SourceFile(name, path, mask, digest_of(path, mask))

    with ThreadPoolExecutor(4) as pool:
        return tuple(pool.map(describe, names))
