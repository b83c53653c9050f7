"""Keeps a process to the captures in one folder, when a browser has chosen or sent them.

A pose file may name any path, and so may a link.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from impasto.core.errors import ImpastoError
from impasto.core.files.cache_folder import cache_folder


@dataclass(frozen=True)
class _Confinement:
    root: Path
    cache: Path


_current: _Confinement | None = None


def confine(root: Path, cache: Path) -> None:
    """For the rest of the process. Unpacked zips and posed photos go in `cache`, within `root`."""
    global _current
    _current = _Confinement(root.resolve(), cache)


def may_read(path: Path) -> bool:
    return _current is None or Path(os.path.realpath(path)).is_relative_to(_current.root)


def require_readable(path: Path) -> None:
    if not may_read(path):
        raise ImpastoError(
            f"The capture names or links to {path}, which is outside the studio's folder. Put a "
            "copy of that in the capture, and name it by its place there."
        )


def capture_cache() -> Path | None:
    """Where to keep what is made from a capture."""
    return cache_folder() if _current is None else _current.cache
