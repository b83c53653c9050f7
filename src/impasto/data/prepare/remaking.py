"""Makes some of a project's photos again from their source, for a run that holds their poses."""

import posixpath
from collections.abc import Mapping, Sequence
from pathlib import Path

from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import writing
from impasto.core.options import PrepareOptions
from impasto.core.system.libraries import require
from impasto.data.prepare.photos import gather_photos, project_names, save_image
from impasto.data.prepare.source import Source, SourceFile
from impasto.data.prepare.staging import staging
from impasto.data.sfm.job import IMAGES, MASKS, Report


def sources_of(source: Source, names: Sequence[str]) -> list[SourceFile | None]:
    """The photo or video that gave each of these names in a project's images folder."""
    files = source.videos or source.photos
    named = project_names([file.name for file in files], [False] * len(files))
    by_stem = {posixpath.splitext(name)[0]: file for name, file in zip(named, files, strict=True)}
    if not source.videos:
        return [by_stem.get(posixpath.splitext(name)[0]) for name in names]
    if len(files) == 1:
        return [files[0]] * len(names)
    return [by_stem.get(posixpath.dirname(name)) for name in names]


def remake(
    source: Source,
    wanted: Mapping[str, SourceFile],
    project: Path,
    options: PrepareOptions,
    report: Report,
) -> None:
    """Each goes by its name, so it does not matter which frames or names would be chosen today."""
    with staging(project.parent) as staged:
        make = _frames if source.videos else _photos
        made = make(wanted, staged, options, report)
        if lost := [file.path for name, file in wanted.items() if name not in made]:
            raise ImpastoError(f"Cannot decode {lost[0]} any more. Copy it again.")
        for name, new in made.items():
            for part, ending in ((IMAGES, ""), (MASKS, ".png")):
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
    stems = project_names([file.name for file in files], [False] * len(files))
    made = {posixpath.splitext(photo.name)[0]: photo.name for photo in photos}
    found = (made.get(posixpath.splitext(stem)[0]) for stem in stems)
    return {name: new for name, new in zip(wanted, found, strict=True) if new}


def _frames(
    wanted: Mapping[str, SourceFile], staged: Path, options: PrepareOptions, report: Report
) -> dict[str, str]:
    require("av")
    # These bring PyAV, which is slow to import.
    from impasto.data.prepare.frames import frame_name
    from impasto.data.video import Video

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
