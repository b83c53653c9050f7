"""The two stages that make a project, each of which appears whole or not at all."""

import filecmp
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from impasto.core.callbacks import Report
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import remove_own, require_utf8, writing
from impasto.core.files.naming import MOST_NAMED, some_of
from impasto.core.options import PrepareOptions
from impasto.core.system.libraries import require
from impasto.data.poses.blender import LONE_FILE
from impasto.data.poses.colmap_binary import read_images
from impasto.data.prepare.camera_map import PICTURE, draw_cameras
from impasto.data.prepare.child import OnModel, solve
from impasto.data.prepare.depths import DEPTH_PARTS
from impasto.data.prepare.photos import gather_photos
from impasto.data.prepare.remaking import frame_folders
from impasto.data.prepare.source import Source, too_few
from impasto.data.prepare.staging import STAGING_PREFIX, commit, staging
from impasto.data.sfm.job import CONTENTS, FEWEST_PHOTOS, IMAGES, MASKS, Contents, is_frame

SPARSE = "sparse"
ADVICE = (
    "Move your feet between photos instead of only turning, let each share two thirds of its view "
    "with the last, keep the subject still and sharp, and keep something textured in the picture."
)
_ADVICE_FOR_CLIPS = (
    "Use three cameras or more, each within about 40° of the next, and carry something with a bold "
    "pattern through the scene as they film."
)
_MODEL_FILES = ("cameras.bin", "images.bin", "points3D.bin")
_RIG_FILES = ("rigs.bin", "frames.bin")  # COLMAP writes these too


@dataclass(frozen=True)
class Prepared:
    folder: Path
    posed: tuple[str, ...]  # names in its images folder
    left_out: tuple[str, ...]
    notes: tuple[str, ...]


def make_project(
    source: Source, folder: Path, options: PrepareOptions, report: Report, *, overwrite: bool
) -> Prepared:
    """If posing loses most of the photos it fails, but leaves a project of the rest."""
    _check_vacant(folder, source, overwrite=overwrite)
    old = _own_files(folder)
    with staging(folder) as staged:
        gather(source, staged, options, report)
        _require_room(staged, folder, old)  # before the long wait
        if not is_posed(staged):
            pose(source, staged, report)
        if old:  # a failure does not replace a project
            require_most_posed(source, staged, folder)
        _require_room(staged, folder, old)
        new = _files_in(staged)
        for name in sorted(new, key=lambda name: name == CONTENTS):
            with writing(folder / name):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (staged / name).replace(folder / name)
        remove_own(folder, old - new)
    require_most_posed(source, folder, None)
    return describe(source, folder)


def require_most_posed(source: Source, project: Path, beside: Path | None) -> None:
    """On failing, the project moves to a free name next to `beside`, if that is given."""
    prepared = describe(source, project)
    posed, lost = prepared.posed, prepared.left_out
    # A video of something else, among good photos, has more frames than there are photos.
    stills = [sum(not is_frame(name) for name in names) for names in (posed, lost)]
    if len(posed) >= len(lost) or stills[0] > max(stills[1], FEWEST_PHOTOS):
        return
    if beside is not None:
        project = moved_beside(project, beside)
    raise ImpastoError(
        f"Only {len(posed)} of the {len(posed + lost)} photos of {source.path} could be posed "
        f"together ({some_of(posed)}). {_explained(project)} To train on those {len(posed)} "
        f"all the same, give `impasto train` the project {project}"
    )


def moved_beside(project: Path, run: Path) -> Path:
    """To the first free name of RUN-posed, RUN-posed-2 and so on."""
    endings = ("-posed" if n == 1 else f"-posed-{n}" for n in count(1))
    names = (Path(f"{run.resolve()}{ending}") for ending in endings)
    place = next(path for path in names if not path.exists())
    with writing(place):
        place.parent.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(project, place))


def _explained(project: Path) -> str:
    contents = Contents.read(project)
    causes, advice = by_cause(contents.failures), _advice_for(contents)
    return f"{causes} {project / PICTURE} shows them, and the cameras. {advice}"


def _advice_for(contents: Contents) -> str:
    several = contents.moving and len({photo.device for photo in contents.photos}) > 1
    return _ADVICE_FOR_CLIPS if several else ADVICE


def _files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def _own_files(project: Path) -> set[str]:
    """What `prepare` wrote there. All else is the user's."""
    if not (project / CONTENTS).exists():
        return set()
    try:
        contents = Contents.read(project)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ImpastoError(
            f"Cannot tell which files of {project} to replace, as its {CONTENTS} is damaged. "
            "Remove the folder yourself, or choose another --out."
        ) from error
    # A rig's photos have both a time and a camera of their own, and it has no COLMAP model.
    timed = any(photo.device and photo.time is not None for photo in contents.photos)
    is_rig = timed and not contents.moving
    poses = [LONE_FILE] if is_rig else [f"{SPARSE}/0/{n}" for n in _MODEL_FILES + _RIG_FILES]
    photos = [f"{IMAGES}/{photo.name}" for photo in contents.photos]
    masks, picture = (
        [f"{MASKS}/{name}" for name in contents.masks],
        [PICTURE] * bool(contents.failures),
    )
    return {CONTENTS, *poses, *photos, *masks, *contents.depths, *picture}


def _require_room(staged: Path, folder: Path, own: set[str]) -> None:
    for name in sorted(_files_in(staged) - own):
        if (folder / name).exists() and not filecmp.cmp(staged / name, folder / name, False):
            raise ImpastoError(
                f"The new project would replace {folder / name}, which impasto has no record of "
                "writing. Move it away, or choose another --out."
            )


def gather(
    source: Source,
    project: Path,
    options: PrepareOptions,
    report: Report,
    fewest: int = FEWEST_PHOTOS,
) -> None:
    """The same source and options always give the same photos."""
    # The readers of video bring PyAV, which is slow to import.
    moving = options.dynamic and bool(source.videos) and not (source.photos or source.rig)
    if source.rig is not None or (moving and len(source.videos) > 1):
        require("av")
        from impasto.data.prepare.rig import gather_clips

        photos, notes = gather_clips(
            source, project, options, lambda done: report("Reading videos", done)
        )
    else:
        photos, notes = gather_photos(
            source.photos, project, options, lambda done: report("Reading photos", done)
        )
        if source.videos:
            require("av")
            from impasto.data.prepare.frames import gather_frames

            on_progress = partial(report, "Choosing frames")
            frames, more = gather_frames(
                source.videos, frame_folders(source), project, options, on_progress
            )
            photos, notes = photos + frames, notes + more
    if len(photos) < fewest:
        raise too_few(source.path, len(photos), notes)
    depths = [
        f"{folder}/{name}" for folder, _ in DEPTH_PARTS for name in _files_in(project / folder)
    ]
    masks, digests = sorted(_files_in(project / MASKS)), sorted(source.digests)
    Contents(photos, notes, masks, sorted(depths), digests=digests, moving=moving).write(project)


def pose(source: Source, project: Path, report: Report, on_model: OnModel | None = None) -> None:
    with staging(project) as work:
        model, failures = solve(project, work, source.path, report, on_model=on_model)
        if model is None:
            raise ImpastoError(
                f"Cannot pose {source.path}: no {FEWEST_PHOTOS} of its photos overlap enough, from "
                f"places far enough apart. {by_cause(failures)} "
                f"{_advice_for(Contents.read(project))}"
            )
        with writing(project):
            (project / SPARSE).mkdir(exist_ok=True)
        commit(model, project / SPARSE / "0")
    if failures:
        replace(Contents.read(project), failures=failures).write(project)
        draw_cameras(project, failures)


def by_cause(failures: Mapping[str, str]) -> str:
    names: dict[str, list[str]] = {}
    for name, cause in failures.items():
        names.setdefault(cause, []).append(name)
    return " ".join(f"{cause}: {some_of(own, MOST_NAMED)}." for cause, own in names.items())


def is_posed(project: Path) -> bool:
    model = all((project / SPARSE / "0" / name).exists() for name in _MODEL_FILES)
    return model or (project / LONE_FILE).exists()


def has_its_photos(project: Path) -> bool:
    try:
        return all((project / IMAGES / p.name).exists() for p in Contents.read(project).photos)
    except (OSError, ValueError):
        return False


def describe(source: Source, project: Path) -> Prepared:
    contents = Contents.read(project)
    images = [] if source.rig else read_images(project / SPARSE / "0" / "images.bin")
    posed = {record.name for record in (contents.photos if source.rig else images)}
    left_out = [photo.name for photo in contents.photos if photo.name not in posed]
    notes = [*contents.notes]
    # A tripod's frames are all put at the origin.
    if contents.moving and not any(any(image.pose[4:]) for image in images):
        notes.append(
            "The camera stays in one place, so nothing measures depth and the scene will be flat. "
            "For depth, walk as you film, or add cameras."
        )
    if left_out:
        notes.append(
            f"Left out {len(left_out)} of {len(contents.photos)} photos that could not be posed. "
            f"{_explained(project)}"
        )
    return Prepared(project, tuple(sorted(posed)), tuple(left_out), tuple(notes))


def _check_vacant(folder: Path, source: Source, *, overwrite: bool) -> None:
    require_utf8(folder)
    if (folder / CONTENTS).exists():
        if source.path.resolve().is_relative_to(folder.resolve()):
            raise ImpastoError(f"{folder} holds the photos themselves. Choose another --out.")
        if not overwrite:
            raise ImpastoError(
                f"{folder} already holds a project. Add --overwrite to replace it, or choose "
                "another --out."
            )
    elif folder.exists() and not (
        folder.is_dir() and all(path.name.startswith(STAGING_PREFIX) for path in folder.iterdir())
    ):
        raise ImpastoError(f"{folder} exists and is not empty. Choose another --out.")
