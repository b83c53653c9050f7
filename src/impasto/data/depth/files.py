"""Finds a photo's depth map and its confidence, and reads their values as they are stored."""

import posixpath
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from impasto.core.errors import ImpastoError
from impasto.core.files.confinement import require_readable
from impasto.core.system.libraries import require
from impasto.data.capture import DepthMap
from impasto.data.files import IMAGE_FOLDERS, SHRUNK_FOLDERS, find_file
from impasto.data.images.decoding import UndecodableError, as_stored, decoding
from impasto.data.limits import MAX_IMAGE_PIXELS, require_at_most

DEPTHS, CONFIDENCES = "depths", "confidence"
_DEPTH_FOLDERS = (DEPTHS, "depth", *(DEPTHS + ending for ending in SHRUNK_FOLDERS))
_CONFIDENCE_FOLDERS = (CONFIDENCES, "confidences", "conf")
_PHOTO_FOLDERS = (*IMAGE_FOLDERS, "input", "rgb", "color", "train")
_SUFFIXES = (".png", ".exr", ".npy", ".tif", ".tiff")
# Record3D's own files have no header. ARKit's depth is 4:3, and lies as its photo does.
_RECORD3D: dict[str, np.dtype[Any]] = {".depth": np.dtype("<f4"), ".conf": np.dtype("u1")}
_ARKIT_HIGH = 2  # its confidences are 0, 1 and 2

Values = NDArray[Any]


def has_depth_folder(root: Path) -> bool:
    return any((root / folder).is_dir() for folder in _DEPTH_FOLDERS)


def find_depth(root: Path, name: str) -> DepthMap | None:
    """That of the photo `name`, in a depth folder of `root`."""
    path = _find(root, _DEPTH_FOLDERS, name, "_depth")
    if path is None:
        return None
    return DepthMap(path, _find(root, _CONFIDENCE_FOLDERS, name, "_conf"))


def _find(root: Path, folders: tuple[str, ...], name: str, ending: str) -> Path | None:
    first, _, rest = name.partition("/")
    names = [name, rest] if rest and first in _PHOTO_FOLDERS else [name]
    stems = [posixpath.splitext(each)[0] for each in names]
    candidates = [*(f"{stem}{end}" for end in ("", ending) for stem in stems), *names]
    found = (
        find_file(folder, candidate + suffix)
        for folder in filter(Path.is_dir, (root / folder for folder in folders))
        for candidate in candidates
        for suffix in _SUFFIXES
    )
    return next(filter(None, found), None)


def read_values(path: Path, portrait: bool) -> Values:
    """[H, W], in the file's own type. `portrait` says how its photo lies."""
    suffix = path.suffix.lower()
    require_readable(path)
    try:
        if suffix in _RECORD3D:
            values = _record3d(path, _RECORD3D[suffix], portrait)
        elif suffix == ".npy":
            values = np.lib.format.open_memmap(path, "r")  # so a damaged header allocates nothing
        else:
            values = _exr(path) if suffix == ".exr" else _image(path)
        require_at_most(MAX_IMAGE_PIXELS, values.size, "pixels", path)
        values = np.array(values).squeeze()
        if values.ndim == 3 and values.shape[2] <= 4:
            if values.shape[2] > 2 and np.ptp(values[..., :3], axis=2).any():
                raise ValueError("it is a coloured picture, and not one value for each pixel")
            values = values[..., 0]
        if values.ndim != 2 or values.dtype.kind not in "fiub":
            raise ValueError(f"it holds {values.dtype} {values.shape}, and not rows of numbers")
    except ImpastoError:
        raise
    except Exception as error:  # these libraries raise types of their own, and NumPy's parser any
        raise UndecodableError(
            f"Cannot decode {path}: {getattr(error, 'strerror', None) or error}. Replace it with "
            "an intact 16-bit PNG, EXR, TIFF or .npy."
        ) from error
    return values


def read_confidence(path: Path, portrait: bool) -> NDArray[np.float32]:
    """[H, W], from 0 to 1. The file's own highest may be 1, 2, 255 or anything else."""
    values = np.nan_to_num(read_values(path, portrait).astype(np.float32), posinf=0).clip(0)
    least = _ARKIT_HIGH if path.suffix.lower() == ".conf" else 1
    shares: NDArray[np.float32] = values / max(least, float(values.max()))
    return shares


def _image(path: Path) -> Values:
    with decoding(path) as file:
        image, _ = as_stored(file)
        return np.asarray(image.convert("RGB") if image.mode == "P" else image)


def _exr(path: Path) -> Values:
    require("OpenEXR")
    import OpenEXR

    with closing(OpenEXR.InputFile(str(path))) as file:
        low, high = (window := file.header()["dataWindow"]).min, window.max
        pixels = (high.x - low.x + 1) * (high.y - low.y + 1)
        require_at_most(MAX_IMAGE_PIXELS, pixels, "pixels", path)
        if not file.isComplete():  # reading it would print the library's own complaints
            raise ValueError("it is cut short")
    with OpenEXR.File(str(path), separate_channels=True) as file:
        if not file.parts:
            raise ValueError("it is damaged")
        channels = {name.rpartition(".")[2]: part.pixels for name, part in file.channels().items()}
        return np.array(channels[next((n for n in "ZYRV" if n in channels), min(channels))])


def _record3d(path: Path, kind: np.dtype[Any], portrait: bool) -> Values:
    require("lzfse")
    import lzfse

    try:
        values = np.frombuffer(lzfse.decompress(path.read_bytes()), kind)
    except lzfse.error as error:
        raise ValueError("it is cut short or damaged") from error
    side = round((values.size / 12) ** 0.5)
    if not values.size or values.size != 12 * side**2:
        raise ValueError(f"its {values.size} values do not fill a 4:3 picture")
    return values.reshape((4 * side, 3 * side) if portrait else (3 * side, 4 * side))
