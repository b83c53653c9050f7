"""Copies raw photos into a project: upright, no larger than needed, and as JPEG or PNG."""

import io
import posixpath
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import torch
from PIL import Image, ImageCms

from impasto.core.atomic import writing
from impasto.core.options import PrepareOptions
from impasto.data import masks
from impasto.data.files import read_bytes
from impasto.data.images import Size, UndecodableError, decoding, read_header, shrunk, upright
from impasto.data.listing import some_of
from impasto.data.prepare import exif
from impasto.data.prepare.source import SourceFile
from impasto.data.sfm.job import IMAGES, MASKS, RawPhoto

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png")


def gather_photos(
    files: Sequence[SourceFile],
    project: Path,
    options: PrepareOptions,
    report: Callable[[float], None],
) -> tuple[list[RawPhoto], list[str]]:
    """Returns the photos, and notes for the user."""
    headers = [read_header(file.path) for file in files]
    alpha = [header is not None and header.has_alpha for header in headers]
    names = project_names([file.name for file in files], alpha)

    def gather(index: int) -> RawPhoto | None:
        if (header := headers[index]) is not None:
            with suppress(UndecodableError):
                size = within(header.size, options.resolution)
                return _gather(files[index], project, names[index], size, size == header.size)
        return None

    photos = []
    # Pillow warns of damaged EXIF, which is simply not used.
    with (
        warnings.catch_warnings(action="ignore"),
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
    ):
        for photo in pool.map(gather, range(len(files))):
            photos.append(photo)
            report(len(photos) / len(files))
    lost = [file.name for file, photo in zip(files, photos, strict=True) if photo is None]
    notes = [f"Skipped {len(lost)} cut short or unreadable: {some_of(lost)}."] if lost else []
    return list(filter(None, photos)), notes


def within(size: Size, resolution: int) -> Size:
    scale = min(1.0, resolution / max(size))
    return max(1, round(scale * size[0])), max(1, round(scale * size[1]))


def project_names(names: Sequence[str], alpha: Sequence[bool]) -> list[str]:
    """Distinct names that a COLMAP model can hold, unchanged where possible."""
    taken: Counter[str] = Counter()
    chosen = []
    for name, transparent in zip(names, alpha, strict=True):
        stem, suffix = posixpath.splitext(re.sub(r"[\\\x00-\x1f\ud800-\udfff]", "_", name))
        if suffix.lower() not in ((".png",) if transparent else _KEPT_SUFFIXES):
            suffix = ".png" if transparent else ".jpg"
        while taken[stem.casefold()]:  # a mask may be found by the stem alone
            taken[stem.casefold()] += 1
            stem += f"-{taken[stem.casefold()]}"
        taken[stem.casefold()] += 1
        chosen.append(stem + suffix)
    return chosen


def save_image(path: Path, image: Image.Image) -> None:
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save(path, quality=95, subsampling=0, compress_level=1, icc_profile=None, exif=b"")


def _gather(file: SourceFile, project: Path, name: str, size: Size, whole: bool) -> RawPhoto:
    with decoding(file.path) as opened:
        (tags, gps), profile = exif.read_tags(opened), opened.info.get("icc_profile")
        suits = opened.format == ("PNG" if name.lower().endswith(".png") else "JPEG")
        suits &= opened.mode in ("RGB", "RGBA")
        stored = shrunk(opened, size)
    image, path = (
        _in_srgb(upright(stored, exif.orientation(tags)), profile),
        project / IMAGES / name,
    )
    if file.mask is not None:
        mask = masks.read_mask(file.mask)
        if (mask.width > mask.height) != (image.width > image.height):
            mask = upright(mask, exif.orientation(tags))  # it was drawn on the stored pixels
        kept = masks.coverage(mask, image.size)[0] >= masks.WHOLLY
        save_image(project / MASKS / f"{name}.png", Image.fromarray(kept.numpy()).convert("L"))
    if whole and suits and image is stored:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(read_bytes(file.path))
    else:
        save_image(path, image)
    return exif.describe(name, image.size, tags, gps)


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Phones store Display P3, which looks dull if it is taken for sRGB."""
    with suppress(OSError, TypeError, ImageCms.PyCMSError):  # then sRGB is the best guess
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile or b""))
        if "srgb" not in ImageCms.getProfileDescription(source).lower():
            return ImageCms.profileToProfile(image, source, ImageCms.createProfile("sRGB")) or image
    return image
