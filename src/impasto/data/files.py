"""Finding and reading a capture's files, whichever system saved them."""

import codecs
import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from impasto.core.errors import ImpastoError


def is_file(path: Path) -> bool:
    """Unlike `Path.is_file`, false rather than an exception for an over-long or forbidden name."""
    return os.path.isfile(path)  # noqa: PTH113


def find_file(folder: Path, name: str, suffixes: Sequence[str] = ()) -> Path | None:
    """`name`, perhaps with one of `suffixes` appended: never swapped in, as names may hold dots."""
    # macOS stores an accent apart from its letter, so a copied file may not match its listed name.
    forms = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    paths = (folder / (form + end) for form in dict.fromkeys(forms) for end in ("", *suffixes))
    return next(filter(is_file, paths), None)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ImpastoError(
            f"Cannot read {path}: {error.strerror or error}. "
            "Check that the capture was copied whole and that you may read it."
        ) from error


def read_text(path: Path) -> str:
    """UTF-8 or marked UTF-16. Other bytes survive as they do in file names."""
    content = read_bytes(path)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", errors="replace")
    return content.decode("utf-8-sig", errors="surrogateescape")
