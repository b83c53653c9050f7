"""Decoding and resizing photos. Pixels stay as they are stored, since poses describe that raster.

Sizes are (width, height). Pixels are uint8 [3, H, W], or [4, H, W] with straight alpha.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image, TiffImagePlugin
from torch import Tensor

from impasto.core.errors import ImpastoError

Size = tuple[int, int]

_DECODING_ERRORS = (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError)

_UNDO_ORIENTATION = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


class Header(NamedTuple):
    size: Size
    has_alpha: bool


def read_header(path: Path) -> Header | None:
    """None if the file is missing or is not an image."""
    try:
        with Image.open(path) as image:
            sideways = _forced_orientation(image) in (5, 6, 7, 8)
            size = (image.height, image.width) if sideways else image.size
            return Header(size, image.has_transparency_data)
    except _DECODING_ERRORS:
        return None


def decode(path: Path, size: Size) -> Tensor:
    try:
        with Image.open(path) as file:
            # JPEG can shrink while it decodes; twice the target leaves the filtering to Lanczos.
            draft = file.draft(None, (2 * size[0], 2 * size[1]))
            undo = _UNDO_ORIENTATION.get(_forced_orientation(file))
            image = _eight_bit_colour(file)
            if undo is not None:
                image = image.transpose(undo)
            return _pixels_at(image, size, draft[1] if draft else None)
    except _DECODING_ERRORS as error:
        raise ImpastoError(
            f"Cannot decode {path}: {error}. Replace it with an intact 8- or 16-bit image, "
            "or remove it to train without it."
        ) from error


def resize(pixels: Tensor, size: Size) -> Tensor:
    planes = [Image.fromarray(plane) for plane in pixels.numpy()]
    return _pixels_at(Image.merge("RGBA"[: len(planes)], planes), size)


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


def _pixels_at(
    image: Image.Image, size: Size, box: tuple[float, float, float, float] | None = None
) -> Tensor:
    if image.size != size:
        # Pillow premultiplies RGBA to filter it, so hidden colours do not bleed into edges.
        image = image.resize(size, Image.Resampling.LANCZOS, box)
    return torch.from_numpy(np.stack([np.asarray(plane) for plane in image.split()]))
