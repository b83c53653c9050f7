"""What the studio needs besides the commands. These names may change in any release."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from impasto.core.files.atomic import atomic_write, require_utf8, writing
from impasto.core.files.confinement import confine
from impasto.core.files.naming import printable
from impasto.core.system.access import Access, listen, page_headers
from impasto.core.system.children import (
    DETACHED,
    interrupt_main_thread,
    kill_tree,
    when_input_closes,
)
from impasto.core.system.out_of_memory import is_out_of_memory
from impasto.data.archives import SUFFIXES as ARCHIVE_SUFFIXES
from impasto.data.files import PHOTO_SUFFIXES, VIDEO_SUFFIXES
from impasto.data.prepare.camera_map import draw_model
from impasto.run.folder import CHECKPOINT, MANIFEST, THUMBNAILS, Run, is_run, remove_run
from impasto.run.pictures import save_poster, thumbnail_name
from impasto.train.events import (
    Event,
    Notice,
    Paused,
    Posed,
    Serving,
    Stepped,
    Working,
)

__all__ = [
    "ARCHIVE_SUFFIXES",
    "DETACHED",
    "PHOTO_SUFFIXES",
    "VIDEO_SUFFIXES",
    "Access",
    "Event",
    "Notice",
    "Paused",
    "Posed",
    "RunSummary",
    "Serving",
    "Stepped",
    "Working",
    "atomic_write",
    "confine",
    "interrupt_main_thread",
    "is_out_of_memory",
    "is_run",
    "kill_tree",
    "listen",
    "page_headers",
    "printable",
    "remove_run",
    "require_utf8",
    "save_map",
    "summary_of",
    "thumbnail_of",
    "when_input_closes",
    "writing",
]


@dataclass(frozen=True)
class RunSummary:
    capture: Path
    photos: int
    progress: float | None  # of its checkpoint, if it has one
    saved: float  # seconds since 1970

    @property
    def finished(self) -> bool:
        return (self.progress or 0) >= 1


def summary_of(folder: Path) -> RunSummary:
    """It is read again only when the run has changed."""
    files = (folder / name for name in (MANIFEST, CHECKPOINT))
    return _summary(folder, tuple(path.stat().st_mtime for path in files if path.exists()))


@lru_cache(maxsize=4096)
def _summary(folder: Path, changed: tuple[float, ...]) -> RunSummary:
    run = Run.open(folder)
    progress = run.position().progress if run.has_checkpoint else None
    return RunSummary(run.manifest.capture, len(run.manifest.train), progress, max(changed))


def thumbnail_of(folder: Path) -> Path:
    """Of a run's first photo."""
    return folder / THUMBNAILS / thumbnail_name("train", 0)


def save_map(posed: Posed, path: Path) -> None:
    save_poster(path, draw_model(posed.poses, posed.points))
