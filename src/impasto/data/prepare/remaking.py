"""Makes some of a project's photos again from their source, for a run that holds their poses."""

import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path

from impasto.core.callbacks import Report
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import writing
from impasto.core.options import PrepareOptions
from impasto.core.system.libraries import require
from impasto.data.prepare.depths import DEPTH_PARTS
from impasto.data.prepare.photos import gather_photos, project_names, save_image
from impasto.data.prepare.source import Source, SourceFile
from impasto.data.prepare.staging import staging
from impasto.data.sfm.job import IMAGES, MASKS, frame_name, is_frame


def frame_folders(source: Source) -> list[str]:
    """What the names of each video's frames begin with, which no photo's name does."""
    if len(source.videos) == 1 and source.is_whole and not source.photos:
        return [""]
    taken = {posixpath.dirname(file.name).casefold() for file in source.photos}
    stems = _stems(source.videos)
    return [f"{stem} video/" if stem.casefold() in taken else f"{stem}/" for stem in stems]


def sources_of(source: Source, names: Sequence[str]) -> list[SourceFile | None]:
    """The photo or video that gave each of these names in a project's images folder."""
    photos = dict(zip(_stems(source.photos), source.photos, strict=True))
    videos = dict(zip(frame_folders(source), source.videos, strict=True))
    alone = source.videos[0] if len(source.videos) == 1 else None

    def source_of(name: str) -> SourceFile | None:
        video = videos.get(f"{posixpath.dirname(name)}/", alone) if is_frame(name) else None
        return photos.get(posixpath.splitext(name)[0], video)

    return [source_of(name) for name in names]


def _stems(files: Sequence[SourceFile]) -> list[str]:
    names = project_names([file.name for file in files], [False] * len(files))
    return [posixpath.splitext(name)[0] for name in names]


def remake(
    source: Source,
    wanted: Mapping[str, SourceFile],
    project: Path,
    options: PrepareOptions,
    report: Report,
) -> None:
    """Each goes by its name, so it does not matter which frames or names would be chosen today."""
    with staging(project.parent) as staged:
        frames = {name: file for name, file in wanted.items() if file in source.videos}
        photos = {name: file for name, file in wanted.items() if name not in frames}
        made = _photos(photos, staged, options, report)
        if frames:
            made |= _frames(frames, staged, options, report)
        if lost := [file.path for name, file in wanted.items() if name not in made]:
            raise ImpastoError(f"Cannot decode {lost[0]} any more. Copy it again.")
        for name, new in made.items():
            for part, ending in ((IMAGES, ""), (MASKS, ".png"), *DEPTH_PARTS):
                here, there = staged / part / (new + ending), project / part / (name + ending)
                if here.exists():
                    with writing(there):
                        there.parent.mkdir(parents=True, exist_ok=True)
                        here.replace(there)


def _photos(
    wanted: Mapping[str, SourceFile], staged: Path, options: PrepareOptions, report: Report
) -> dict[str, str]:
    """Returns the name that each has in `staged`."""
    files = [*wanted.values()]
    photos, _ = gather_photos(files, staged, options, lambda done: report("Reading photos", done))
    made = {posixpath.splitext(photo.name)[0]: photo.name for photo in photos}
    found = map(made.get, _stems(files))
    return {name: new for name, new in zip(wanted, found, strict=True) if new}


def _frames(
    wanted: Mapping[str, SourceFile], staged: Path, options: PrepareOptions, report: Report
) -> dict[str, str]:
    require("av")
    from impasto.data.video import Video  # it brings PyAV, which is slow to import

    made: dict[str, str] = {}
    for file in dict.fromkeys(wanted.values()):
        names = {posixpath.basename(name): name for name in wanted if wanted[name] == file}
        video = Video(file.path)
        for index, (_, frame) in enumerate(video.frames()):
            if name := names.pop(frame_name(index), None):
                save_image(staged / IMAGES / name, video.picture(frame, options.resolution))
                made[name] = name
                report("Reading frames", len(made) / len(wanted))
            if not names:
                break
    return made
