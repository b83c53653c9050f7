"""Where impasto keeps what it can make again."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_dir

FOLDER_VARIABLE = "IMPASTO_CACHE"


def cache_folder() -> Path | None:
    """The first usable place, if there is any."""
    folders = []
    with suppress(RuntimeError):  # a container's user may have no home
        folders.append(Path(os.environ.get(FOLDER_VARIABLE) or user_cache_dir("impasto")))
    with suppress(OSError):
        folders.append(Path(tempfile.gettempdir(), f"impasto-{os.getuid()}"))
    for folder in folders:
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Kernels found here run on the GPU, so nobody else may be able to put them there.
            status = folder.stat()
            private = status.st_uid == os.getuid() and not status.st_mode & 0o002
            if private and os.access(folder, os.W_OK):
                return folder
    return None
