"""The two stages that make a project, each of which appears whole or not at all."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from impasto.core.atomic import PARTIAL_SUFFIX, writing
from impasto.core.errors import ImpastoError
from impasto.core.options import PrepareOptions
from impasto.data.blender import LONE_FILE
from impasto.data.colmap_binary import read_shots
from impasto.data.listing import some_of
from impasto.data.prepare.child import solve
from impasto.data.prepare.photos import gather_photos
from impasto.data.prepare.source import Source, too_few
from impasto.data.sfm.job import CONTENTS, FEWEST_PHOTOS, IMAGES, MASKS, Contents, Report

SPARSE = "sparse"
ADVICE = (
    "Move your feet between photos instead of only turning, let each share two thirds of its view "
    "with the last, keep the subject still and sharp, and keep something textured in the picture."
)
_PARTS = (CONTENTS, IMAGES, MASKS, SPARSE, LONE_FILE)
_MODEL_FILES = ("cameras.bin", "images.bin", "points3D.bin")
_STAGING_PREFIX = ".impasto-"


@dataclass(frozen=True)
class Prepared:
    folder: Path
    posed: tuple[str, ...]  # names in its images folder
    left_out: tuple[str, ...]
    notes: tuple[str, ...]


def make_project(
    source: Source, folder: Path, options: PrepareOptions, report: Report, *, overwrite: bool
) -> Prepared:
    _check_vacant(folder, source, overwrite=overwrite)
    with staging(folder) as staged:
        gather(source, staged, options, report)
        if not is_posed(staged):
            pose(source, staged, report)
        with writing(folder), staging(folder) as replaced:
            # Masks that the user added to the project stay, unless the photos bring their own.
            # Poses of either kind go, since they would describe photos that are gone.
            for name in (part for part in _PARTS if part != MASKS or (staged / part).exists()):
                for here, there in ((folder, replaced), (staged, folder)):
                    if (here / name).exists():
                        (here / name).rename(there / name)
    return describe(source, folder)


def gather(source: Source, project: Path, options: PrepareOptions, report: Report) -> None:
    """The same source and options always give the same photos."""
    # The readers of video bring PyAV, which is slow to import.
    if source.rig is not None:
        from impasto.data.prepare.rig import gather_rig

        photos, notes = gather_rig(
            source, project, options, lambda done: report("Reading videos", done)
        )
    elif source.videos:
        from impasto.data.prepare.frames import gather_frames

        photos, notes = gather_frames(
            source.videos, project, options, lambda done: report("Choosing frames", done)
        )
    else:
        photos, notes = gather_photos(
            source.photos, project, options, lambda done: report("Reading photos", done)
        )
    if len(photos) < FEWEST_PHOTOS:
        raise too_few(source.path, len(photos), notes)
    Contents(photos, notes).write(project)


def pose(source: Source, project: Path, report: Report) -> None:
    with staging(project) as work:
        model = solve(project, work, source.path, report)
        if model is None:
            raise ImpastoError(
                f"Cannot pose {source.path}: no {FEWEST_PHOTOS} of its photos overlap enough, from "
                f"places far enough apart. {ADVICE}"
            )
        with writing(project):
            (project / SPARSE).mkdir(exist_ok=True)
        commit(model, project / SPARSE / "0")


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
    shots = contents.photos if source.rig else read_shots(project / SPARSE / "0" / "images.bin")
    posed = {shot.name for shot in shots}
    left_out = [photo.name for photo in contents.photos if photo.name not in posed]
    notes = [*source.notes, *contents.notes]
    if left_out:
        notes.append(
            f"Left out {len(left_out)} of {len(contents.photos)} photos that could not be posed: "
            f"{some_of(left_out, 20)}. {ADVICE}"
        )
    return Prepared(project, tuple(sorted(posed)), tuple(left_out), tuple(notes))


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A hidden folder that is gone afterwards, as is `parent` if it was made only to hold it."""
    existed = parent.exists()
    with writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        folder = Path(tempfile.mkdtemp(PARTIAL_SUFFIX, _STAGING_PREFIX, parent))
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        if not existed and not any(parent.iterdir()):
            parent.rmdir()


def commit(staged: Path, folder: Path) -> None:
    """Give a finished folder its name, unless another process got there first."""
    with writing(folder):
        try:
            staged.rename(folder)
        except OSError:
            if not folder.is_dir():
                raise


def _check_vacant(folder: Path, source: Source, *, overwrite: bool) -> None:
    if (folder / CONTENTS).exists():
        if source.path.resolve().is_relative_to(folder.resolve()):
            raise ImpastoError(f"{folder} holds the photos themselves. Choose another --out.")
        if not overwrite:
            raise ImpastoError(
                f"{folder} already holds a project. Add --overwrite to replace it, or choose "
                "another --out."
            )
    elif folder.exists() and not (
        folder.is_dir() and all(path.name.startswith(_STAGING_PREFIX) for path in folder.iterdir())
    ):
        raise ImpastoError(f"{folder} exists and is not empty. Choose another --out.")
