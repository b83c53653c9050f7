"""The projects in a folder. Each is a run folder, with what the studio adds kept beside it."""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

import msgspec

from impasto import ImpastoError
from impasto.api.hosting import RunSummary, atomic_write, is_run, remove_run, summary_of, writing

HOME = ".studio"
_LONGEST_NAME = 48  # characters, of up to four bytes each

Kind = Literal["still", "surface", "moving"]


class Record(msgspec.Struct, frozen=True):
    """Only the server writes it. How far training has got is read from the run itself."""

    title: str = ""
    source: str | None = None  # the capture, from the studio's folder
    seconds: float | None = None
    kind: Kind = "still"
    made: float = 0.0  # these two are seconds since 1970
    queued: float | None = None  # it stays set while the job runs, so that a restart resumes it
    uploading: bool = False
    error: str | None = None  # as the command line would give it
    notes: tuple[str, ...] = ()
    advice: tuple[str, ...] = ()


@dataclass(frozen=True)
class Project:
    root: Path
    name: str

    @property
    def run(self) -> Path:
        return self.root / self.name

    @property
    def home(self) -> Path:
        """A run's folder must be empty until training starts, so all else goes here."""
        return self.root / HOME / self.name

    @property
    def upload(self) -> Path:
        return self.home / "upload"

    @property
    def cache(self) -> Path:
        return self.home / "cache"

    @property
    def poster(self) -> Path:
        return self.home / "poster.jpg"

    @property
    def log(self) -> Path:
        return self.home / "log.txt"

    @property
    def record_file(self) -> Path:
        return self.home / "project.json"

    def record(self) -> Record:
        """A run that the command line made has none."""
        try:
            return msgspec.json.decode(self.record_file.read_bytes(), type=Record)
        except FileNotFoundError:
            return Record()
        except (OSError, ValueError, msgspec.DecodeError) as error:
            return Record(error=f"Cannot read {self.record_file}: {error}.")

    def change(self, **changes: object) -> None:
        record = msgspec.structs.replace(self.record(), **changes)
        with atomic_write(self.record_file) as file:
            file.write(msgspec.json.encode(record))

    def summary(self) -> RunSummary | None:
        return summary_of(self.run) if is_run(self.run) else None

    def capture(self) -> Path:
        if (source := self.record().source) is not None:
            return self.root / source
        if (summary := self.summary()) is None:
            raise ImpastoError("This project has no photos. Delete it, and add them again.")
        return summary.capture

    def remove(self) -> None:
        """With what was uploaded for it. A capture that was chosen from the folder stays."""
        remove_run(self.run)
        with writing(self.home), suppress(FileNotFoundError):
            shutil.rmtree(self.home)


def projects_in(root: Path) -> dict[str, Project]:
    """By name. A browser's names are only ever looked up here, and never joined to a path."""
    names = {path.name for path in root.iterdir() if is_plain(path) and is_run(path)}
    names |= {path.parent.name for path in (root / HOME).glob("*/project.json")}
    return {name: Project(root, name) for name in names if is_plain(root / name)}


def new_project(root: Path, title: str) -> Project:
    """Named after its title, in letters that need no quoting."""
    stem = re.sub(r"\W+", "-", title.lower())[:_LONGEST_NAME].strip("-") or "scene"
    named = (Project(root, stem if n == 1 else f"{stem}-{n}") for n in count(1))
    return next(p for p in named if not (os.path.lexists(p.run) or os.path.lexists(p.home)))


def is_plain(path: Path) -> bool:
    """Not hidden, not a link, and with a name that is UTF-8."""
    return not (re.search(r"^\.|[\udc80-\udcff]", path.name) or path.is_symlink())
