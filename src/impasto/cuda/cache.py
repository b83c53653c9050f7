"""Compiled kernels on disk.

Processes that start together may each compile the same file, and each then renames a whole copy
into place, so none needs a lock. An entry begins with its own digest, so a damaged one is ignored.
"""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress

from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.core.files.cache_folder import cache_folder

_DIGEST_BYTES = hashlib.sha256().digest_size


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
