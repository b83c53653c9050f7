"""The run folder. docs/formats.md describes its files."""

from __future__ import annotations

import json
import math
import shlex
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path

import safetensors.numpy

from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.edits import Edits
from impasto.core.errors import ImpastoError, cause_of
from impasto.core.files.atomic import (
    PARTIAL_SUFFIX,
    atomic_write,
    clear_partials,
    remove_own,
    require_utf8,
    writing,
)
from impasto.core.files.locks import locked
from impasto.core.files.schema import convert, to_builtins
from impasto.core.protocols import State
from impasto.core.trim import Trim
from impasto.core.view import SeedPoints
from impasto.data.files import RUN_MANIFEST
from impasto.run import checkpoints
from impasto.run.checkpoints import Position
from impasto.run.config import Config
from impasto.run.manifest import FORMAT_NAME, FORMAT_VERSION, Manifest
from impasto.run.pictures import sheet_name, thumbnail_name

MANIFEST = RUN_MANIFEST
CHECKPOINT = "checkpoint.safetensors"
POINTS = "points.safetensors"
METRICS = "metrics.jsonl"
THUMBNAILS = "thumbnails"
TENSORBOARD = "tensorboard"
EVALUATION, SCORES, COMPARISON = "eval", "scores.json", "compare.html"
TRIM, EDITS, DRAFTS = "trim.json", "edits.json", "viewer.json"
CAMERA_PATHS = "paths"
LANGUAGE, LANGUAGE_CACHE, QUERIES = "language.safetensors", "language-cache", "queries"
LAUNCHERS = "launchers.json"
_OWN_FILES = CHECKPOINT, POINTS, METRICS, TRIM, EDITS, DRAFTS, LAUNCHERS, LANGUAGE
_OWN_FOLDERS = (
    THUMBNAILS,
    TENSORBOARD,
    EVALUATION,
    CAMERA_PATHS,
    LANGUAGE_CACHE,
    QUERIES,
    checkpoints.SHARDS,
)


@dataclass(frozen=True)
class Run:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> Run:
        path = folder / MANIFEST
        if not path.is_file():
            problem = f"has no {MANIFEST}" if folder.exists() else "does not exist"
            raise ImpastoError(
                f"{folder} is not a run: it {problem}. Give the --out folder of `impasto train`."
            )
        require_utf8(folder)
        try:
            fields = json.loads(path.read_bytes())
            if fields["format"] != FORMAT_NAME:
                raise ValueError("it is another program's")
            if fields["version"] > FORMAT_VERSION:
                raise ImpastoError(
                    f"{path} is in format version {fields['version']}, and this impasto reads up "
                    f"to {FORMAT_VERSION}. Upgrade impasto."
                )
            return cls(folder, Manifest.from_json(fields))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise damaged(path, error) from error

    @classmethod
    def create(cls, folder: Path, manifest: Manifest) -> Run:
        """Start a run, in place of any that the folder holds. The user's files there are kept."""
        if (folder / MANIFEST).exists():
            remove_own(folder, cls.open(folder)._own_files())
            checkpoints.remove_shards(folder / CHECKPOINT)
        run = cls(folder, manifest)
        run.save_manifest()
        return run

    @property
    def config(self) -> Config:
        return self.manifest.config

    def save_manifest(self) -> None:
        with atomic_write(self.folder / MANIFEST) as file:
            file.write(json.dumps(self.manifest.to_json(), indent=1).encode())

    def thumbnails(self) -> list[Path]:
        """Of `manifest.photos`."""
        splits = ("train", self.manifest.train), ("test", self.manifest.test)
        names = (thumbnail_name(split, i) for split, photos in splits for i in range(len(photos)))
        return [self.folder / THUMBNAILS / name for name in names]

    def _own_files(self) -> list[str]:
        """What would be wrong for another run. Camera paths may still suit it, and stay."""
        train, test = self.manifest.train, self.manifest.test
        names = [*_OWN_FILES, *(f"{EVALUATION}/{n}" for n in (SCORES, COMPARISON))]
        names += [f"{EVALUATION}/{sheet_name(i, p.name)}" for i, p in enumerate(test or train)]
        names += [f"{THUMBNAILS}/{path.name}" for path in self.thumbnails()]
        logs = (self.folder / TENSORBOARD).glob("events.out.tfevents.*")
        return names + [f"{TENSORBOARD}/{path.name}" for path in logs]

    @property
    def has_checkpoint(self) -> bool:
        return (self.folder / CHECKPOINT).exists()

    def save_checkpoint(
        self, state: State, position: Position, group: Group = SINGLE_PROCESS
    ) -> None:
        checkpoints.save(self.folder / CHECKPOINT, state, position, group)

    def load_shards(self) -> tuple[list[State], Position]:
        """The state of each worker at the last checkpoint."""
        if not self.has_checkpoint:
            raise ImpastoError(
                f"{self.folder} has no checkpoint yet. Carry on training it with --resume."
            )
        try:
            return checkpoints.load(self.folder / CHECKPOINT)
        except checkpoints.FAULTS as error:
            raise damaged(self.folder / CHECKPOINT, error) from error

    def position(self) -> Position:
        """Of the last checkpoint."""
        try:
            return checkpoints.position_of(self.folder / CHECKPOINT)
        except checkpoints.FAULTS as error:
            raise damaged(self.folder / CHECKPOINT, error) from error

    def notes(self) -> tuple[str, ...]:
        """What anyone who uses the checkpoint should hear: that the run is unfinished."""
        if (position := self.position()).finished:
            return ()
        words = ["impasto", "train", str(self.manifest.capture), "--out", str(self.folder)]
        return (
            f"{self.folder} is unfinished: it was last saved at step {position.step:,}, "
            f"{math.floor(100 * position.progress)}% of the way. Unless it is still training, "
            f"finish it with: {shlex.join(words)} --resume",
        )

    def save_points(self, points: SeedPoints) -> None:
        with atomic_write(self.folder / POINTS) as file:
            file.write(safetensors.numpy.save({n: a.copy() for n, a in vars(points).items()}))

    def load_points(self) -> SeedPoints | None:
        """The capture's, as the run began with them."""
        if not (path := self.folder / POINTS).exists():
            return None
        try:
            return SeedPoints(**safetensors.numpy.load(path.read_bytes()))
        except checkpoints.FAULTS as error:
            raise damaged(path, error) from error

    def save_trim(self, trim: Trim) -> None:
        with atomic_write(self.folder / TRIM) as file:
            file.write(json.dumps(trim.to_json()).encode())

    def load_trim(self) -> Trim:
        """With the cuts among its edits."""
        path = self.folder / TRIM
        try:
            trim = Trim.from_json(json.loads(path.read_bytes())) if path.exists() else Trim()
        except (OSError, ValueError, KeyError, TypeError, OverflowError) as error:
            raise ImpastoError(
                f"Cannot read {path}: {error}. Remove it, and trim the scene again in the viewer."
            ) from error
        return replace(trim, cuts=self.load_edits().cuts)

    def save_edits(self, edits: Edits) -> None:
        with atomic_write(self.folder / EDITS) as file:
            file.write(json.dumps(to_builtins(edits)).encode())

    def load_edits(self) -> Edits:
        path = self.folder / EDITS
        try:
            given = json.loads(path.read_bytes()) if path.exists() else {}
            edits = convert(given, Edits)
            if unknown := given.keys() - vars(edits).keys():  # a misspelt one would undo an edit
                raise ValueError(f"it has an unknown key, {min(unknown)!r}")
        except (OSError, ValueError) as error:
            raise ImpastoError(
                f"Cannot read {path}: {error}. Remove it, and edit the scene again in the viewer."
            ) from error
        return edits

    def save_camera_path(self, content: bytes) -> Path:
        """Under the next free name."""
        names = (self.folder / CAMERA_PATHS / f"path-{number}.json" for number in count(1))
        path = next(path for path in names if not path.exists())
        with atomic_write(path) as file:
            file.write(content)
        return path


def check_vacant(folder: Path, *, overwrite: bool) -> None:
    """Refuse a folder where a new run could replace something that the user did not give up."""
    require_utf8(folder)
    if (folder / MANIFEST).exists():
        if not overwrite:
            raise ImpastoError(
                f"{folder} already holds a run. Add --resume to finish it or --overwrite to "
                "replace it, or choose another --out."
            )
        Run.open(folder)
    elif folder.exists() and not (folder.is_dir() and all(map(_is_partial, folder.iterdir()))):
        raise ImpastoError(f"{folder} is not a run, and is not empty. Choose another --out.")


def is_run(folder: Path) -> bool:
    """Even one whose manifest is cut short. Other programs write a run.json too."""
    with suppress(OSError), (folder / MANIFEST).open("rb") as file:
        return f'"{FORMAT_NAME}"'.encode() in file.read(100)
    return False


def remove_run(folder: Path) -> None:
    """Even a damaged one. The folder stays if the user has put files of their own in it."""
    if not is_run(folder):
        return
    with exclusive(folder), writing(folder):
        for name in _OWN_FOLDERS:
            if (folder / name).is_dir() and not (folder / name).is_symlink():
                shutil.rmtree(folder / name)
        remove_own(folder, [*_OWN_FILES, MANIFEST])
    with suppress(OSError):
        folder.rmdir()


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold the folder for one trainer, and clear what a killed one left half written."""
    with ExitStack() as stack:
        with writing(folder):
            folder.mkdir(parents=True, exist_ok=True)
            free = stack.enter_context(locked(folder))
        if not free:
            raise ImpastoError(
                f"Another process is training {folder}. Stop it, or choose another --out."
            )
        with writing(folder):
            for path in filter(_is_partial, folder.iterdir()):
                path.unlink()
        for place in (folder, folder / EVALUATION, folder / CAMERA_PATHS):
            clear_partials(place)
        yield


def _is_partial(path: Path) -> bool:
    own = tuple(f".{name}." for name in (MANIFEST, CHECKPOINT, POINTS, METRICS))
    return path.name.startswith(own) and path.suffix == PARTIAL_SUFFIX


def damaged(path: Path, error: Exception) -> ImpastoError:
    cause = cause_of(error)
    return ImpastoError(f"Cannot read {path}: {cause}. Copy the run again, or train a new one.")
