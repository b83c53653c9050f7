"""Captures that are in the studio's folder already, for a browser to choose from."""

from pathlib import Path

from impasto import ImpastoError
from impasto.api.hosting import ARCHIVE_SUFFIXES, PHOTO_SUFFIXES, VIDEO_SUFFIXES
from impasto.studio.projects import is_plain, projects_in

MOST_LISTED = 1000
WHOLE_CAPTURES = (*VIDEO_SUFFIXES, *ARCHIVE_SUFFIXES)


def chosen(root: Path, name: str) -> Path:
    """Each part of the name must be one that `listing` offers."""
    path = root
    for part in filter(None, name.split("/")):
        offered = {entry.name: entry for entry in _offered(root, path)}
        if part not in offered:
            raise ImpastoError("That is not in the studio's folder. Choose from the list.")
        path = offered[part]
    return path


def listing(root: Path, name: str) -> dict[str, object]:
    offered = _offered(root, folder := chosen(root, name))
    return {
        "entries": [{"name": path.name, "folder": path.is_dir()} for path in offered[:MOST_LISTED]],
        "more": max(0, len(offered) - MOST_LISTED),
        "photos": sum(path.suffix.lower() in PHOTO_SUFFIXES for path in _inside(folder)),
    }


def _offered(root: Path, folder: Path) -> list[Path]:
    runs = projects_in(root) if folder == root else {}
    paths = (path for path in _inside(folder) if path.name not in runs)
    usable = (path for path in paths if path.is_dir() or path.suffix.lower() in WHOLE_CAPTURES)
    return sorted(usable, key=lambda path: path.name.casefold())


def _inside(folder: Path) -> list[Path]:
    try:
        return list(filter(is_plain, folder.iterdir()))
    except OSError as error:
        raise ImpastoError(f"Cannot open {folder.name}: {error.strerror}.") from error
