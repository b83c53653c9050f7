"""Copies raw photos into a project: upright, no larger than needed, and as sRGB JPEG or PNG.

People pass projects on, so the copies hold pixels and no metadata.
"""

import posixpath
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import torch
from PIL import Image

from impasto.core.files.atomic import writing
from impasto.core.files.naming import some_of
from impasto.core.options import PrepareOptions
from impasto.data.files import read_bytes
from impasto.data.images import jpeg, masks, panoramas, png
from impasto.data.images.colour_profiles import conversion_to_srgb
from impasto.data.images.decoding import (
    UndecodableError,
    decoding,
    forced_orientation,
    header_of,
    read_header,
    shrunk,
    upright,
    within,
)
from impasto.data.prepare import exif
from impasto.data.prepare.depths import copy_depth
from impasto.data.prepare.source import SourceFile
from impasto.data.sfm.job import IMAGES, MASKS, RawPhoto, with_offsets

_KEPT_SUFFIXES = (".jpg", ".jpeg", ".png")
_FORMATS = {"JPEG": ("JPEG", "MPO"), "PNG": ("PNG",)}  # an MPO is a JPEG with others after it
_WITHOUT_METADATA = {"JPEG": jpeg.without_metadata, "PNG": png.without_metadata}


class _PanoramaError(Exception):
    """Its argument is the kind of panorama."""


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
    bad_depths: list[Exception] = []
    kinds: dict[int, str] = {}  # of the panoramas that cannot be used

    def gather(index: int) -> RawPhoto | None:
        if headers[index] is not None:
            try:
                with suppress(UndecodableError):
                    return _gather(
                        files[index], project, names[index], options.resolution, bad_depths.append
                    )
            except _PanoramaError as error:
                kinds[index] = str(error)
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
    lost = [f.name for i, f in enumerate(files) if photos[i] is None and i not in kinds]
    notes = [f"Skipped {len(lost)} cut short or unreadable: {some_of(lost)}."] if lost else []
    if bad_depths:
        notes.append(f"Left out {len(bad_depths)} depth maps. {min(map(str, bad_depths))}")
    gathered = with_offsets(list(filter(None, photos)))
    if wide := [files[index].name for index in sorted(kinds)]:
        if len(wide) >= len(gathered):
            kind = " and ".join(sorted(set(kinds.values())))
            raise panoramas.refusal(some_of(wide), f"{kind} panoramas")
        notes.append(f"Skipped panoramas that are not a whole sphere: {some_of(wide)}.")
    return [p if options.keep_gps else replace(p, place=None) for p in gathered], notes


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
    bare = image.copy()
    bare.info = {}  # Pillow would save the original's comment, profile and more from it
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        bare.save(path, quality=95, subsampling=0, compress_level=1)


def _gather(
    file: SourceFile,
    project: Path,
    name: str,
    resolution: int,
    on_bad_depth: Callable[[Exception], None],
) -> RawPhoto:
    layout = "PNG" if name.lower().endswith(".png") else "JPEG"
    with decoding(file.path) as opened:
        tags, gps = exif.read_tags(opened)
        kind, whole = panoramas.stated_projection(opened, tags), header_of(opened).size
        if kind not in (None, panoramas.EQUIRECTANGULAR):
            raise _PanoramaError(kind)
        wide = panoramas.is_twice_as_wide(*whole)
        size = within(whole, resolution * (panoramas.WIDTH_FACTOR if wide else 1))
        # A HEIF's own turn is the one that counts, whatever its EXIF says.
        turn = forced_orientation(opened) if opened.format == "HEIF" else exif.orientation(tags)
        suits = opened.format in _FORMATS[layout] and opened.mode in ("RGB", "RGBA")
        suits = suits and conversion_to_srgb(opened) is None
        stored = shrunk(opened, size)
    image, path = upright(stored, turn), project / IMAGES / name
    is_panorama = kind is not None or panoramas.looks_equirectangular(image)
    if wide and not is_panorama and max(size) > resolution:
        image = image.resize(within(image.size, resolution), Image.Resampling.LANCZOS)
    if file.depth is not None:
        try:
            copy_depth(file.depth, project, name, image.size, turn)
        except UndecodableError as error:
            on_bad_depth(error)
    if file.mask is not None:
        mask = masks.read_mask(file.mask)
        if (mask.width > mask.height) != (image.width > image.height):
            mask = upright(mask, turn)  # it was drawn on the stored pixels
        kept = masks.coverage(mask, image.size)[0] >= masks.WHOLLY
        save_image(project / MASKS / f"{name}.png", Image.fromarray(kept.numpy()).convert("L"))
    if size == whole and suits and image is stored:
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_WITHOUT_METADATA[layout](read_bytes(file.path)))
    else:
        save_image(path, image)
    return replace(exif.describe(name, image.size, tags, gps), panorama=is_panorama)
