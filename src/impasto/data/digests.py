"""Names a photo or a video by its content."""

import hashlib
from pathlib import Path

from impasto.core.files.confinement import require_readable
from impasto.data.capture import Mask


def digest_of(path: Path, mask: Mask | None) -> str:
    """Of its bytes, and then its mask's."""
    return _sha256(path) + (_sha256(mask.path) if mask else "")


def _sha256(path: Path) -> str:
    require_readable(path)
    if not path.is_file():  # a broken link, which is skipped later, or a pipe, which never ends
        return f"no file at {path}"
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
