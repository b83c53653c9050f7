"""Converts a photo to sRGB from whatever its file says its colours are.

Phones store Display P3, which looks dull if it is taken for sRGB.
"""

import io
import os
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageCms, ImageFile

from impasto.core import srgb
from impasto.data.images import png
from impasto.data.images.colour_space import BT709, SRGB, ColourSpace

Conversion = Callable[[Image.Image], Image.Image]  # from RGB, or CMYK, to RGB

_USUAL_GAMMAS = (0.44, 0.47)  # writers of sRGB state about 1 / 2.2
_LEVELS = np.arange(0, 256, 17, dtype=np.uint8)
_COLOURS = np.stack(np.meshgrid(_LEVELS, _LEVELS, _LEVELS), axis=-1).reshape(64, 64, 3)
_GREYS = np.tile(_LEVELS[:, None], (1, 1, 3))


def conversion_to_srgb(file: ImageFile.ImageFile) -> Conversion | None:
    """None if it is sRGB already, or does not say. The order is the PNG specification's."""
    info = file.info
    if file.format == "PNG" and (codes := png.code_points(Path(os.fsdecode(file.filename)))):
        return _from_space(ColourSpace.of_code_points(*codes))
    if isinstance(profile := info.get("icc_profile"), bytes):
        return _from_profile(profile, "CMYK" if file.mode == "CMYK" else _base_mode(file))
    if nclx := info.get("nclx_profile"):
        codes = nclx["color_primaries"], nclx["transfer_characteristics"], True
        return _from_space(ColourSpace.of_code_points(*codes))
    if file.format == "PNG" and "srgb" not in info:
        return _from_png_chunks(info.get("gamma"), info.get("chromaticity"))
    return None


def _base_mode(file: Image.Image) -> str:
    return "RGB" if file.mode in ("P", "PA") else Image.getmodebase(file.mode)


def _from_space(space: ColourSpace) -> Conversion | None:
    if space == SRGB:
        return None
    return lambda image: Image.fromarray(space.to_srgb(np.asarray(image)))


def _from_png_chunks(gamma: float | None, primaries: tuple[float, ...] | None) -> Conversion | None:
    stated = primaries is not None and len(primaries) == 8 and all(primaries[1::2])
    if primaries is None or not stated or np.allclose(primaries, BT709, atol=0.002):
        primaries = BT709
    if not gamma or _USUAL_GAMMAS[0] < gamma < _USUAL_GAMMAS[1]:
        return _from_space(ColourSpace(primaries, srgb.to_light))
    return _from_space(ColourSpace(primaries, lambda signal: signal ** (1 / gamma)))


@lru_cache(maxsize=16)
def _from_profile(content: bytes, mode: str) -> Conversion | None:
    """A profile that is damaged, or is for other channels, is ignored, as picture viewers do."""
    try:
        profile = ImageCms.ImageCmsProfile(io.BytesIO(content))
        if mode == "L" and profile.profile.xcolor_space.strip() == "RGB":
            mode = "RGB"
        transform = ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), mode, "RGB")
    except (OSError, ValueError, ImageCms.PyCMSError):
        return None
    convert = partial(_transformed, transform, mode)
    if mode == "CMYK":
        return convert
    # A profile's name says nothing reliable, so it counts as sRGB if it changes next to nothing.
    probe = _GREYS if mode == "L" else _COLOURS
    change = np.asarray(convert(Image.fromarray(probe)), np.int16) - probe
    return convert if np.abs(change).mean() >= 1 else None


def _transformed(
    transform: ImageCms.ImageCmsTransform, mode: str, image: Image.Image
) -> Image.Image:
    return transform.apply(image.convert(mode))
