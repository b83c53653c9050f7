"""Writes that either happen whole or leave the old file as it was."""

import glob
import os
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from impasto.core.errors import ImpastoError
from impasto.core.files.locks import abandoned, try_lock

PARTIAL_SUFFIX = ".partial"
_TRIES, _SECONDS_A_TRY = 100, 0.1


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failure to write `path` into a message for the user."""
    try:
        yield
    except OSError as error:
        raise ImpastoError(
            f"Cannot write {path}: {error.strerror or error}. "
            "Free some disk space, or choose a place that you can write to."
        ) from error


@contextmanager
def atomic_write(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` once it is complete and on the disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")
    try:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            clear_partials(path.parent, glob.escape(path.name))
            with partial.open("wb") as file:
                try_lock(file.fileno())  # an SMB share lets only the locked descriptor write
                yield file
                file.flush()
                os.fsync(file.fileno())
                if sys.platform == "win32":
                    file.close()
                    _replace_once_closed(partial, path)
                else:
                    partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()


def _replace_once_closed(partial: Path, path: Path) -> None:
    """Windows cannot replace a file while anything has it open, such as a viewer."""
    for _ in range(_TRIES):
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(_SECONDS_A_TRY)
    partial.replace(path)


def clear_partials(folder: Path, pattern: str = "*") -> None:
    """Remove what killed processes left of the files whose names match."""
    found = folder.glob(f".{pattern}.*{PARTIAL_SUFFIX}")
    for path in abandoned(p for p in found if p.stem.rpartition(".")[2].isdecimal()):
        with suppress(OSError):
            path.unlink()


def remove_own(folder: Path, names: Iterable[str]) -> None:
    """Remove these files, and the folders within `folder` that this leaves empty."""
    for name in map(Path, names):
        if name.anchor or ".." in name.parts:  # names may come from a file that was edited
            continue
        with writing(folder / name):
            (folder / name).unlink(missing_ok=True)
        with suppress(OSError):
            for parent in name.parents[:-1]:
                (folder / parent).rmdir()


def require_utf8(path: Path) -> None:
    """safetensors and COLMAP take only such names."""
    try:
        str(path).encode()
    except UnicodeEncodeError as error:
        raise ImpastoError(
            f"The name {path} has a byte that is not UTF-8, so impasto cannot open files in it. "
            "Use another name."
        ) from error
