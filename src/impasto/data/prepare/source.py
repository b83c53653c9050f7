"""What the user gave: photos, or videos."""

import posixpath
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from impasto.core.errors import ImpastoError
from impasto.core.files.naming import some_of
from impasto.data.archives import unpacked
from impasto.data.capture import DepthMap, Mask
from impasto.data.depth.files import find_depth, has_depth_folder
from impasto.data.digests import digest_of
from impasto.data.files import PHOTO_SUFFIXES, VIDEO_SUFFIXES, files_under, reading
from impasto.data.images.masks import find_mask, unmatched_masks
from impasto.data.limits import MAX_UNPOSED_PHOTOS, require_at_most
from impasto.data.poses.llff import POSES_FILE, rig_videos
from impasto.data.poses.tools.finding import remedy_for, unreadable_maker_of, unused_poses
from impasto.data.sfm.job import FEWEST_PHOTOS


@dataclass(frozen=True)
class SourceFile:
    name: str  # below the folder that holds them all
    path: Path
    mask: Mask | None
    digest: str  # of its bytes, and its mask's
    depth: DepthMap | None = None


@dataclass(frozen=True)
class Source:
    path: Path
    photos: tuple[SourceFile, ...]
    videos: tuple[SourceFile, ...]
    notes: tuple[str, ...]
    rig: SourceFile | None = None  # the poses of the videos, if they are from fixed cameras
    is_whole: bool = True  # or else it is being added to other photos

    @property
    def digests(self) -> frozenset[str]:
        return frozenset(file.digest for file in self.photos + self.videos)

    def video_alone(self) -> "Source":
        """For a moving scene, in which a photo has no time."""
        if not (self.photos and self.videos):
            return self
        note = f"Using the video, and not {some_of([file.name for file in self.photos])}."
        return replace(self, photos=(), notes=(*self.notes, note))


def find_source(given: Path) -> Source:
    """In a zip, too."""
    return replace(_source_in(unpacked(given)), path=given)


def _source_in(path: Path) -> Source:
    with reading(path):
        if not path.exists():
            raise ImpastoError(f"{path} does not exist. Give a folder of photos, or a video.")
        if path.suffix.lower() in PHOTO_SUFFIXES and not path.is_dir():
            raise too_few(path, 1)
        if maker := unreadable_maker_of(path):
            raise ImpastoError(
                f"{path} holds {maker} poses, which impasto cannot read. {remedy_for(path)} Or "
                "give the folder of photos, to have them posed afresh."
            )
        if not path.is_dir():
            return Source(path, (), _files(path.parent, [path.name], masked=False), ())
        if rig := rig_videos(path):
            (poses,) = _files(path, [POSES_FILE], masked=False)
            return Source(path, (), _files(path, rig, masked=False), (), poses)
        photos, videos = files_under(path), files_under(path, VIDEO_SUFFIXES)
        if not (photos or videos):
            raise ImpastoError(
                f"{path} has no photos, videos or poses. impasto reads JPEG, PNG, HEIC, TIFF and "
                "WebP photos; export raw files as one of those."
            )
        require_at_most(MAX_UNPOSED_PHOTOS, len(photos), "photos without poses", path)
        photos, videos, notes = _without_companions(photos, videos)
        files, clips = _files(path, photos, masked=True), _files(path, videos, masked=False)
        notes += unused_poses(path) + unmatched_masks(path, [file.mask for file in files])
    firsts = {file.digest: file for file in reversed(files)}
    if copies := [file.name for file in files if firsts[file.digest] is not file]:
        notes.append(f"Skipped exact copies of other photos: {some_of(copies)}.")
    return Source(path, tuple(f for f in files if firsts[f.digest] is f), clips, tuple(notes))


def _without_companions(
    photos: list[str], videos: list[str]
) -> tuple[list[str], list[str], list[str]]:
    """Of a photo and a video of one name, one is a Live Photo's clip or a video's poster."""
    stems = [{posixpath.splitext(name)[0] for name in names} for names in (photos, videos)]
    shared, are_live = stems[0] & stems[1], len(photos) >= FEWEST_PHOTOS
    unused = [n for n in (videos if are_live else photos) if posixpath.splitext(n)[0] in shared]
    kind = "clips that go with photos" if are_live else "pictures that go with videos"
    notes = [f"Skipped {kind}: {some_of(unused)}."] if unused else []
    return [n for n in photos if n not in unused], [n for n in videos if n not in unused], notes


def too_few(path: Path, count: int, notes: Sequence[str] = ()) -> ImpastoError:
    problem = f"{path} gives {count} usable {'photo' if count == 1 else 'photos'}"
    remedy = "Walk around the subject, and take 30 or more photos, or a slow video."
    return ImpastoError(" ".join([f"{problem}, and poses need {FEWEST_PHOTOS}.", *notes, remedy]))


def _files(root: Path, names: list[str], *, masked: bool) -> tuple[SourceFile, ...]:
    if not names:
        return ()
    folder = root / posixpath.commonpath([posixpath.dirname(name) for name in names])
    # Masks and depth maps are in the folder that was given, or beside a project's "images".
    places = [root, folder.resolve().parent] if folder.resolve().name == "images" else [root]
    depth_places = [place for place in places if masked and has_depth_folder(place)]

    def describe(whole_name: str) -> SourceFile:
        path = root / whole_name
        name = path.relative_to(folder).as_posix()
        masks = (find_mask(place, folder, name) for place in places if masked)
        mask = next(filter(None, masks), None)
        depth = next(filter(None, (find_depth(place, name) for place in depth_places)), None)
        return SourceFile(name, path, mask, digest_of(path, mask), depth)

    with ThreadPoolExecutor(4) as pool:
        return tuple(pool.map(describe, names))
