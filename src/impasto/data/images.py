"""Decoding and resizing photos. Pixels stay as they are stored, since poses describe that raster.

Sizes are (width, height). Pixels are uint8 [3, H, W], or [4, H, W] with straight alpha.
"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image, ImageFile, TiffImagePlugin
from torch import Tensor

from impasto.core.errors import ImpastoError
from impasto.data.limits import MAX_IMAGE_PIXELS, require_at_most

Size = tuple[int, int]

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "HEIF", "BMP")  # whatever the file's name says
_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError)

_UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


class UndecodableError(ImpastoError):
    """An image that a capture can do without."""


class Header(NamedTuple):
    size: Size
    has_alpha: bool


@contextmanager
def decoding(path: Path) -> Iterator[ImageFile.ImageFile]:
    _set_up_pillow()
    try:
        with Image.open(path, formats=_FORMATS) as file:
            require_at_most(MAX_IMAGE_PIXELS, file.width * file.height, "pixels", path)
            yield file
    except Image.DecompressionBombError:
        require_at_most(MAX_IMAGE_PIXELS, np.inf, "pixels", path)
    except _DECODING_ERRORS as error:
        raise UndecodableError(
            f"Cannot decode {path}: {error}. Replace it with an intact 8- or 16-bit image."
        ) from error


@cache
def _set_up_pillow() -> None:
    import pillow_heif  # not at the top: benchmarks/gpu.py runs without it

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)
    # Pillow's own limit, which is one for the whole process, is below what phones now take.
    if Image.MAX_IMAGE_PIXELS is not None and Image.MAX_IMAGE_PIXELS < MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = MAX_IMAGE_PIXELS


def read_header(path: Path) -> Header | None:
    """None if the file is missing or is not an image."""
    try:
        with warnings.catch_warnings(action="ignore"), decoding(path) as image:
            sideways = _forced_orientation(image) in (5, 6, 7, 8)
            size = (image.height, image.width) if sideways else image.size
            return Header(size, image.has_transparency_data)
    except UndecodableError:
        return None


def decode(path: Path, size: Size) -> Tensor:
    with decoding(path) as file:
        return _planes(shrunk(file, size))


def shrunk(file: ImageFile.ImageFile, size: Size) -> Image.Image:
    """The stored raster as RGB or RGBA, at `size`."""
    # JPEG can shrink while it decodes; stopping short leaves the last filtering to Lanczos.
    draft = file.draft(None, (5 * size[0] // 4, 5 * size[1] // 4))
    return _resized(_eight_bit_colour(as_stored(file)), size, draft[1] if draft else None)


def as_stored(file: ImageFile.ImageFile) -> Image.Image:
    undo = _UNDO_ORIENTATION.get(_forced_orientation(file))
    return file if undo is None else file.transpose(undo)


def upright(stored: Image.Image, orientation: int) -> Image.Image:
    """As a picture viewer shows it, given its EXIF orientation."""
    turn = _UNDO_ORIENTATION.get({6: 8, 8: 6}.get(orientation, orientation))
    return stored if turn is None else stored.transpose(turn)


def resize(pixels: Tensor, size: Size) -> Tensor:
    """It is halved first as often as it can be, which is several times as fast as Lanczos."""
    planes = [Image.fromarray(plane) for plane in pixels.numpy()]
    image = Image.merge("RGBA"[: len(planes)], planes)
    ratio = max(1, min(image.width // size[0], image.height // size[1]))
    block = 1 << ratio.bit_length() - 1
    box = 0, 0, image.width / block, image.height / block
    return _planes(image.reduce(block).resize(size, Image.Resampling.LANCZOS, box))


def _forced_orientation(image: Image.Image) -> int:
    """The EXIF orientation that Pillow applies unasked, which it does to TIFF alone."""
    if isinstance(image, TiffImagePlugin.TiffImageFile):
        return int(image.tag_v2.get(ExifTags.Base.Orientation, 1))
    return 1


def _eight_bit_colour(image: Image.Image) -> Image.Image:
    mode = "RGBA" if image.has_transparency_data else "RGB"
    if image.mode == "F":
        raise ValueError("its pixels are floating-point")
    if not image.mode.startswith("I"):
        return image.convert(mode)
    # Pillow's own conversion clips 16-bit grey at 255 instead of scaling it.
    levels = np.asarray(image)
    colour = Image.fromarray(np.rint(levels / 257).clip(0, 255).astype(np.uint8)).convert("RGB")
    if mode == "RGBA":
        colour.putalpha(Image.fromarray(levels != image.info["transparency"]))
    return colour


def _resized(
    image: Image.Image, size: Size, box: tuple[float, float, float, float] | None
) -> Image.Image:
    # Pillow premultiplies RGBA to filter it, so hidden colours do not bleed into edges.
    return image if image.size == size else image.resize(size, Image.Resampling.LANCZOS, box)


def _planes(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.stack([np.asarray(plane) for plane in image.split()]))
