"""Where impasto keeps what it can make again."""

import os
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_dir

FOLDER_VARIABLE = "IMPASTO_CACHE"
if sys.platform == "win32":  # where each user has a temporary folder of their own
    _TEMPORARY_NAME = "impasto"
else:
    _TEMPORARY_NAME = f"impasto-{os.getuid()}"


def cache_folder() -> Path | None:
    """The first usable place, if there is any."""
    folders = []
    with suppress(RuntimeError):  # a container's user may have no home
        folders.append(Path(os.environ.get(FOLDER_VARIABLE) or user_cache_dir("impasto")))
    with suppress(OSError):
        folders.append(Path(tempfile.gettempdir(), _TEMPORARY_NAME))
    for folder in folders:
        with suppress(OSError):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if _is_private(folder) and os.access(folder, os.W_OK):
                return folder
    return None


def _is_private(folder: Path) -> bool:
    """Kernels found here run on the GPU, so nobody else may be able to put them there."""
    if sys.platform == "win32":  # its status shows no owner, and mkdir's mode keeps others out
        return True
    status = folder.stat()
    return status.st_uid == os.getuid() and not status.st_mode & 0o002
