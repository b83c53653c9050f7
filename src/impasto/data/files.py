"""Finding and reading a capture's files, whichever system saved them."""

import json
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from impasto.core.errors import ImpastoError
from impasto.core.files.confinement import may_read, require_readable
from impasto.data.limits import MAX_PHOTOS, require_at_most
from impasto.data.sfm.job import CONTENTS

PHOTO_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".tif", ".tiff", ".heic", ".heif", ".bmp")
VIDEO_SUFFIXES = (".mp4", ".mov", ".m4v", ".mkv", ".webm", ".avi", ".mts", ".m2ts", ".3gp", ".mpg")
SHRUNK_FOLDERS = ("_2", "_4", "_8")  # endings of the folders that hold smaller copies
IMAGE_FOLDERS = ("images", *(f"images{ending}" for ending in SHRUNK_FOLDERS))
RUN_MANIFEST = "run.json"

_NOT_PHOTO_FOLDERS = re.compile(
    r"\..*|__macosx|@eadir|thumb(nail)?s|(mask|depth|confidence)s?(_\d)?|conf"
)
_NOT_PHOTOS = re.compile(r"\..*|dynamic_mask_.*|(.*[._-])?thumb(nail)?|thumb(nail)?[._-].*")
_OUR_OWN_FOLDERS = (RUN_MANIFEST, CONTENTS)  # by a file that marks them


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn a failure to read `path`, or anything in it, into a message for the user."""
    require_readable(path)
    try:
        yield
    except OSError as error:
        raise ImpastoError(
            f"Cannot read {error.filename or path}: {error.strerror or error}. "
            "Check that the capture was copied whole and that you may read it."
        ) from error


def is_file(path: Path) -> bool:
    """Unlike `Path.is_file`, false rather than an exception for an over-long or forbidden name."""
    return os.path.isfile(path) and may_read(path)  # noqa: PTH113


def find_file(folder: Path, name: str, suffixes: Sequence[str] = ()) -> Path | None:
    """`name`, perhaps with one of `suffixes` appended: never swapped in, as names may hold dots.

    Windows and macOS ignore case, and macOS stores an accent apart from its letter. So a file that
    was copied from either may not match its listed name.
    """
    names = [name + end for end in ("", *suffixes)]
    if exact := next(filter(is_file, (folder / whole for whole in names)), None):
        return exact
    return next(filter(None, (_find_loosely(folder, whole) for whole in names)), None)


def _find_loosely(folder: Path, name: str) -> Path | None:
    try:
        for part in Path(name).parts:
            folder /= _loose_names(folder, folder.stat().st_mtime_ns).get(loose_name(part), part)
    except (OSError, ValueError):
        return None
    return folder if is_file(folder) else None


def loose_name(name: str) -> str:
    return normal_name(name).casefold()


def normal_name(name: str) -> str:
    """One spelling for accents, even where an ASCII locale has left their UTF-8 undecoded."""
    with suppress(UnicodeError):
        name = name.encode(errors="surrogateescape").decode()
    return unicodedata.normalize("NFC", name)


@lru_cache(maxsize=64)
def _loose_names(folder: Path, _changed: int) -> dict[str, str]:
    return {loose_name(path.name): path.name for path in sorted(folder.iterdir())}


def files_under(root: Path, suffixes: Sequence[str] = PHOTO_SUFFIXES) -> list[str]:
    """Sorted names, with their folders. Hidden files, thumbnails, masks and copies are left out."""
    names: list[str] = []
    visited = set()
    for place, folders, files in os.walk(root, followlinks=True):
        require_readable(folder := Path(place))
        ours = folder != root and any(mark in files for mark in _OUR_OWN_FOLDERS)
        if ours or folder.resolve() in visited:
            folders.clear()
            continue
        visited.add(folder.resolve())
        copies = set(IMAGE_FOLDERS[1:] if "images" in folders else ())
        folders[:] = sorted(
            name for name in set(folders) - copies if not _NOT_PHOTO_FOLDERS.fullmatch(name.lower())
        )
        names += [
            path.relative_to(root).as_posix()
            for path in (folder / name for name in files)
            if path.suffix.lower() in suffixes and not _NOT_PHOTOS.fullmatch(path.stem.lower())
        ]
        require_at_most(MAX_PHOTOS, len(names), "photos", root)
    return sorted(names)


def read_bytes(path: Path) -> bytes:
    with reading(path):
        return path.read_bytes()


def read_text(path: Path) -> str:
    """In the encodings of `read_json`. Bytes that are not UTF-8 survive, as in file names."""
    content = read_bytes(path)
    try:
        return content.decode(json.detect_encoding(content), errors="surrogateescape")
    except UnicodeDecodeError as error:
        raise _undecodable(path, error) from error


def read_json(path: Path) -> Any:
    """JSON as an editor may have saved it: UTF-8, with or without a byte order mark, or UTF-16."""
    try:
        return json.loads(read_bytes(path))
    except UnicodeDecodeError as error:
        raise _undecodable(path, error) from error
    except json.JSONDecodeError as error:
        raise ImpastoError(
            f"{path}, line {error.lineno}: not valid JSON: {_json_fault(error)}. "
            "Correct the file, or export it again."
        ) from error
    except (ValueError, RecursionError) as error:  # a number or a nesting beyond Python's limits
        raise ImpastoError(
            f"{path} is not valid JSON: {error}. Correct the file, or export it again."
        ) from error


def _undecodable(path: Path, error: UnicodeDecodeError) -> ImpastoError:
    line = error.object[: error.start].decode(error.encoding, "replace").count("\n") + 1
    return ImpastoError(
        f"{path}, line {line}: the text is not {error.encoding.upper()}. Save the file as UTF-8."
    )


def _json_fault(error: json.JSONDecodeError) -> str:
    before, rest = error.doc[: error.pos], error.doc[error.pos :]
    if not rest.strip():
        return "the file is cut short" if before.strip() else "the file is empty"
    if rest[0].isdigit() and re.fullmatch(r".?\d,0?", before[-3:]):
        return "a number has a decimal comma, where JSON needs a point"
    if rest.startswith(("//", "/*", "#")):
        return "it has a comment, which JSON does not allow"
    # Python 3.13 stops at such a comma, and earlier versions at the bracket after it.
    if re.match(r".?,\s*[]}]", before.rstrip()[-1:] + rest):
        return "a comma follows the last item, which JSON does not allow"
    found = rest[:30].splitlines()[0]
    return f"{error.msg.removesuffix(' at')} at {found!r}, in column {error.colno}"
