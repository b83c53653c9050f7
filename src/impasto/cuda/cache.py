"""Compiled kernels on disk.

Processes that start together may each compile the same file, and each then renames a whole copy
into place, so none needs a lock. An entry begins with its own digest, so a damaged one is ignored.
"""

import hashlib
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from impasto.core.atomic import atomic_write
from impasto.core.errors import ImpastoError

FOLDER_VARIABLE = "IMPASTO_CACHE"
_DIGEST_BYTES = hashlib.sha256().digest_size


def cache_folder() -> Path | None:
    """The first usable place, or None if every process must compile for itself."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    folders = [Path(os.environ.get(FOLDER_VARIABLE) or Path(home, "impasto"))]
    with suppress(OSError):
        folders.append(Path(tempfile.gettempdir(), f"impasto-{os.getuid()}"))
    for folder in folders:
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # What is found here runs on the GPU, so nobody else may be able to put it there.
            status = folder.stat()
            private = status.st_uid == os.getuid() and not status.st_mode & 0o002
            if private and os.access(folder, os.W_OK):
                return folder
    return None


def cached(inputs: Sequence[str], make: Callable[[], bytes]) -> bytes:
    folder = cache_folder()
    if folder is None:
        return make()
    path = folder / f"{hashlib.sha256(repr(list(inputs)).encode()).hexdigest()}.kernel"
    with suppress(OSError):
        entry = path.read_bytes()
        if hashlib.sha256(entry[_DIGEST_BYTES:]).digest() == entry[:_DIGEST_BYTES]:
            return entry[_DIGEST_BYTES:]
    image = make()
    with suppress(ImpastoError), atomic_write(path) as file:
        file.write(hashlib.sha256(image).digest() + image)
    return image
