"""Decoding and resizing photos. They become sRGB, and are not turned, since poses describe the
stored raster.

Sizes are (width, height). Pixels are uint8 [3, H, W], or [4, H, W] with straight alpha.
"""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import ExifTags, Image, ImageFile, JpegImagePlugin, TiffImagePlugin
from torch import Tensor

from impasto.core.errors import ImpastoError
from impasto.core.files.confinement import require_readable
from impasto.core.system.libraries import require
from impasto.data.images import heif, jpeg
from impasto.data.images.colour_profiles import conversion_to_srgb
from impasto.data.limits import MAX_IMAGE_PIXELS, require_at_most

Size = tuple[int, int]

_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP")  # whatever the file's name says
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
    size: Size  # as stored
    has_alpha: bool
    # A HEIF's quarter turn is applied by some programs that pose photos, and not by others.
    may_be_turned: bool = False

    def size_like(self, other: Size) -> Size:
        """The size at which `decode` reads it for a camera of size `other`."""
        width, height = self.size
        crossed = (width - height) * (other[0] - other[1]) < 0
        return (height, width) if self.may_be_turned and crossed else self.size


@contextmanager
def decoding(path: Path) -> Iterator[ImageFile.ImageFile]:
    _raise_pillows_limit()
    require_readable(path)
    try:
        with Image.open(path, formats=_formats_for(path)) as file:
            require_at_most(MAX_IMAGE_PIXELS, file.width * file.height, "pixels", path)
            yield file
    except Image.DecompressionBombError:
        require_at_most(MAX_IMAGE_PIXELS, np.inf, "pixels", path)
    except _DECODING_ERRORS as error:
        raise UndecodableError(
            f"Cannot decode {path}: {error}. Replace it with an intact 8- or 16-bit image."
        ) from error


def _formats_for(path: Path) -> tuple[str, ...]:
    with path.open("rb") as file:
        if file.read(8)[4:] != b"ftyp":  # the box that every HEIF begins with
            return _FORMATS
    _register_heif()
    return (*_FORMATS, "HEIF")


@cache
def _register_heif() -> None:
    require("pillow_heif")
    import pillow_heif

    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


@cache
def _raise_pillows_limit() -> None:
    # Pillow's own limit, which is one for the whole process, is below what phones now take.
    if Image.MAX_IMAGE_PIXELS is not None and Image.MAX_IMAGE_PIXELS < MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = MAX_IMAGE_PIXELS


def read_header(path: Path) -> Header | None:
    """None if the file is missing or is not an image."""
    try:
        with warnings.catch_warnings(action="ignore"), decoding(path) as image:
            return header_of(image)
    except UndecodableError:
        return None


def header_of(file: ImageFile.ImageFile) -> Header:
    sideways = forced_orientation(file) in (5, 6, 7, 8)
    size = (file.height, file.width) if sideways else file.size
    return Header(size, file.has_transparency_data, sideways and file.format == "HEIF")


def decode(path: Path, size: Size) -> Tensor:
    """The stored raster, unless it is a HEIF and only its upright one has the shape of `size`."""
    with decoding(path) as file:
        header = header_of(file)
        if header.size_like(size) != header.size:
            return _planes(_in_srgb(file, file, size, None))
        return _planes(shrunk(file, size))


def shrunk(file: ImageFile.ImageFile, size: Size) -> Image.Image:
    """The stored raster as sRGB, with alpha if it has any, at `size`."""
    # JPEG can shrink while it decodes; stopping short leaves the last filtering to Lanczos.
    image, box = as_stored(file, (5 * size[0] // 4, 5 * size[1] // 4))
    return _in_srgb(file, image, size, box)


def as_stored(
    file: ImageFile.ImageFile, least: Size | None = None
) -> tuple[Image.Image, jpeg.Box | None]:
    """The raster, perhaps shrunk to no less than `least`, and if so the box that it fills."""
    if isinstance(file, JpegImagePlugin.JpegImageFile):
        return jpeg.decode(Path(os.fsdecode(file.filename)).read_bytes(), least)
    undo = _UNDO_ORIENTATION.get(forced_orientation(file))
    return file if undo is None else file.transpose(undo), None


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


def forced_orientation(file: ImageFile.ImageFile) -> int:
    """The EXIF orientation that decoding applies unasked, which it does to TIFF and HEIF alone."""
    if isinstance(file, TiffImagePlugin.TiffImageFile):
        return int(file.tag_v2.get(ExifTags.Base.Orientation, 1))
    return heif.orientation(Path(os.fsdecode(file.filename))) if file.format == "HEIF" else 1


def _in_srgb(
    file: ImageFile.ImageFile, image: Image.Image, size: Size, box: jpeg.Box | None
) -> Image.Image:
    """Colours are converted after shrinking, when there are fewer of them."""
    convert = conversion_to_srgb(file)
    if convert is not None and image.mode == "CMYK":
        return convert(_resized(image, size, box))
    image = _resized(_eight_bit_colour(image), size, box)
    if convert is None:
        return image
    converted = convert(image.convert("RGB"))
    if image.mode == "RGBA":
        converted.putalpha(image.getchannel("A"))
    return converted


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


def _resized(image: Image.Image, size: Size, box: jpeg.Box | None) -> Image.Image:
    # Pillow premultiplies RGBA to filter it, so hidden colours do not bleed into edges.
    return image if image.size == size else image.resize(size, Image.Resampling.LANCZOS, box)


def _planes(image: Image.Image) -> Tensor:
    return torch.from_numpy(np.stack([np.asarray(plane) for plane in image.split()]))


def within(size: tuple[float, float], resolution: int) -> Size:
    scale = min(1.0, resolution / max(size))
    return max(1, round(scale * size[0])), max(1, round(scale * size[1]))
