"""`impasto cache`."""

import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import writing
from impasto.core.files.cache_folder import FOLDER_VARIABLE, cache_folder

# The folder may hold a user's files too, so only names of these shapes are impasto's. A GPU's
# tuning is not among them, since impasto would not make it again by itself.
_KINDS = {
    "Posed photos": ("prepared", r"[0-9a-f]{24}"),
    "Adjusted poses": ("adjusted", r"[0-9a-f]{24}\.npz"),
    "Unpacked zips": ("unpacked", r"[0-9a-f]{24}"),
    "CUDA kernels": (".", r"[0-9a-f]{64}\.kernel"),
    "The player of sites": (".", r"supersplat-viewer-[\d.]+\.tgz"),
}


@dataclass(frozen=True)
class Cache:
    folder: Path
    sizes: dict[str, int]  # in bytes, of each kind of thing


def cache(*, clear: bool = False) -> Cache:
    """Say what the cache folder holds. With `clear`, delete that, and say what it was.

    Runs do not depend on it, but one that is training may be reading its photos from there.
    """
    if (folder := cache_folder()) is None:
        raise ImpastoError(f"There is no cache folder. Set {FOLDER_VARIABLE} to one of your own.")
    sizes = {}
    for kind, (within, shape) in _KINDS.items():
        found = [path for path in (folder / within).glob("*") if re.fullmatch(shape, path.name)]
        files = (file for path in found for file in (path, *path.rglob("*")) if file.is_file())
        sizes[kind] = sum(file.stat().st_size for file in files)
        for path in found if clear else ():
            with writing(path):
                (shutil.rmtree if path.is_dir() and not path.is_symlink() else Path.unlink)(path)
    return Cache(folder, sizes)
