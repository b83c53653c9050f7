"""Files from a browser. They are declared first, so that a limit is met before any is sent."""

import asyncio
import shutil
import sys
import time
from collections.abc import AsyncIterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Annotated

import msgspec

from impasto import ImpastoError
from impasto.api.hosting import writing
from impasto.studio.folders import WHOLE_CAPTURES

# docs/studio.md repeats these.
MOST_BYTES, MOST_FILES = 100_000_000_000, 100_000
SPARE_BYTES = 500_000_000  # of the disk, which an upload must leave free
_LONGEST_PART, _LONGEST_NAME = 255, 1024  # bytes
_PATIENCE = 60.0  # seconds of silence, after which the tab is taken to have gone


class Declared(msgspec.Struct, frozen=True):
    name: str  # with its folders
    size: Annotated[int, msgspec.Meta(ge=0)]


def check(files: Sequence[Declared], disk: Path) -> None:
    size = sum(file.size for file in files)
    if not files:
        raise ImpastoError("There are no files in that. Add photos, a video or a zip.")
    if len(files) > MOST_FILES:
        raise ImpastoError(f"A project takes up to {MOST_FILES:,} files. Add fewer.")
    if size > MOST_BYTES:
        raise ImpastoError(
            f"A project takes up to {MOST_BYTES / 1e9:.0f} GB. Move a larger capture into the "
            "studio's folder, and choose it there."
        )
    if size + SPARE_BYTES > (free := shutil.disk_usage(disk).free):
        raise ImpastoError(
            f"That needs {(size + SPARE_BYTES) / 1e9:.1f} GB of disk, and {free / 1e9:.1f} GB is "
            "free. Delete a project or other files, and try again."
        )
    paths = [_path_of(file.name) for file in files]
    folders = {parent for path in paths for parent in path.parents}
    if len({*paths} - folders) < len(paths):
        raise ImpastoError("Two of those files have one name. Rename one, or add their folders.")


def _path_of(name: str) -> PurePosixPath:
    parts = name.split("/")
    if (
        any(part in ("", ".", "..") or len(part.encode()) > _LONGEST_PART for part in parts)
        or any(letter < " " or letter == "\\" for letter in name)
        or len(name.encode()) > _LONGEST_NAME
        or (sys.platform == "win32" and ":" in name)  # which would name a drive, or a stream
    ):
        raise ImpastoError(f"The name {name!r:.100} cannot be used for a file. Rename it.")
    return PurePosixPath(name)


class Upload:
    def __init__(self, folder: Path, files: Sequence[Declared]) -> None:
        self._folder, self._files = folder, files
        self._begun: set[int] = set()
        self._complete, self._received, self._heard = 0, 0, time.monotonic()
        self._size = sum(file.size for file in files)

    @property
    def capture(self) -> Path:
        """What to train on, once it has all come."""
        first = self._folder / self._files[0].name
        alone = len(self._files) == 1 and first.suffix.lower() in WHOLE_CAPTURES
        return first if alone else self._folder

    @property
    def progress(self) -> float:
        return self._received / max(1, self._size)

    @property
    def is_complete(self) -> bool:
        return self._complete == len(self._files)

    @property
    def is_abandoned(self) -> bool:
        return time.monotonic() > self._heard + _PATIENCE

    async def receive(self, index: int, chunks: AsyncIterator[bytes]) -> None:
        """One chunk is in memory at a time, and none is written past the declared size."""
        if index >= len(self._files) or index in self._begun:
            raise ImpastoError("That file was not expected.")
        self._begun.add(index)
        declared, self._heard = self._files[index], time.monotonic()
        path, left = self._folder / declared.name, declared.size
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("xb") as file:
                async for chunk in chunks:
                    if (left := left - len(chunk)) < 0:
                        break
                    await asyncio.to_thread(file.write, chunk)
                    self._received, self._heard = self._received + len(chunk), time.monotonic()
        if left:
            raise ImpastoError(f"{declared.name} changed in size as it was sent. Add it again.")
        self._complete += 1
