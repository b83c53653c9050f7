"""Hidden folders in which a project takes shape, so that it appears whole or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from impasto.core.files.atomic import PARTIAL_SUFFIX, writing
from impasto.core.files.locks import abandoned, locked

STAGING_PREFIX = ".impasto-"


@contextmanager
def staging(parent: Path) -> Iterator[Path]:
    """A hidden folder that is gone afterwards, as is `parent` if it was made only to hold it."""
    existed = parent.exists()
    with writing(parent):
        parent.mkdir(parents=True, exist_ok=True)
        for leftover in abandoned(parent.glob(f"{STAGING_PREFIX}*{PARTIAL_SUFFIX}")):
            shutil.rmtree(leftover, ignore_errors=True)
        # Not mkdtemp, whose folders only their owner may read: this one may become a project.
        folder = parent / f"{STAGING_PREFIX}{os.urandom(8).hex()}{PARTIAL_SUFFIX}"
        folder.mkdir()
    try:
        with locked(folder):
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
