"""Locks on files and folders, which end with their process however that ends."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import lock_descriptor


def try_lock(descriptor: int) -> bool:
    """False if another process holds it. Some network file systems have no locks to hold."""
    with suppress(OSError):
        return lock_descriptor(descriptor, blocking=False)
    return True


@contextmanager
def locked(path: Path) -> Iterator[bool]:
    """Gives False if another process holds it. It can be renamed or deleted meanwhile."""
    descriptor = _open(path)
    try:
        yield try_lock(descriptor)
    finally:
        os.close(descriptor)


def abandoned(paths: Iterable[Path]) -> Iterator[Path]:
    """Those that are known to have no holder."""
    for path in list(paths):
        with suppress(OSError):
            descriptor = _open(path)
            try:
                free = lock_descriptor(descriptor, blocking=False)
            finally:
                os.close(descriptor)
            if free:
                yield path


def _open(path: Path) -> int:
    if sys.platform == "win32":
        # Windows cannot open a folder, or rename an open file. It deletes this one when it closes.
        beside = (whole := path.resolve()).parent / f".{whole.name.lstrip('.')}.lock"
        return os.open(beside, os.O_RDWR | os.O_CREAT | os.O_TEMPORARY)
    # NFS locks a file only if it is open for writing.
    return os.open(path, (os.O_RDONLY if path.is_dir() else os.O_RDWR) | os.O_NONBLOCK)
