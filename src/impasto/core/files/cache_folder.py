"""Where impasto keeps what it can make again."""

import os
import tempfile
from contextlib import suppress
from pathlib import Path

FOLDER_VARIABLE = "IMPASTO_CACHE"


def cache_folder() -> Path | None:
    """The first usable place, if there is any."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    folders = [Path(os.environ.get(FOLDER_VARIABLE) or Path(home, "impasto"))]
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
