"""Masks: finding a photo's, and reading which of its pixels count."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from impasto.data.capture import Mask
from impasto.data.files import PHOTO_SUFFIXES, find_file
from impasto.data.images.decoding import Size, as_stored, decoding

FOLDERS = ("masks", "mask")
INVERTED_PREFIX = "dynamic_mask_"  # instant-ngp's
WHOLLY = 250  # of 255: a shrunk pixel counts only if none of its parts was masked out


def find_mask(root: Path, images: Path, name: str) -> Mask | None:
    """The mask of `images / name`, in the masks folder of `root`, or beside the image."""
    stem = posixpath.splitext(name)[0]
    shrunk = (
        [images.name.replace("images", "masks", 1)] if images.name.startswith("images_") else []
    )
    for folder in filter(Path.is_dir, (root / folder for folder in (*FOLDERS, *shrunk))):
        for candidate in (f"{name}.png", f"{stem}.png", name, stem, f"{stem}_mask"):
            if path := find_file(folder, candidate, PHOTO_SUFFIXES):
                return Mask(path)
    parent, base = posixpath.split(stem)
    path = find_file(images / parent, f"{INVERTED_PREFIX}{base}.png")
    return None if path is None else Mask(path, inverted=True)


def unmatched_masks(root: Path, masks: Sequence[Mask | None]) -> tuple[str, ...]:
    """A note, if there is a folder of masks and some photos have none."""
    folder = next(filter(Path.is_dir, (root / name for name in FOLDERS)), None)
    if folder is None or all(masks):
        return ()
    return (
        f"{masks.count(None)} of {len(masks)} photos have no mask in {folder}. The mask of a.jpg "
        "should be named a.jpg.png or a.png.",
    )


def read_mask(mask: Mask) -> Image.Image:
    """255 where the photo counts. The file's own white may be 1, 255 or 65,535."""
    with decoding(mask.path) as file:
        image, _ = as_stored(file)
        if image.mode.startswith(("I", "F")):
            levels = np.asarray(image)
        else:
            levels = np.asarray(image.convert("RGBA"))
            alpha = levels[..., 3]
            levels = levels[..., :3].max(axis=2) if alpha.min() == 255 else alpha
    return Image.fromarray((levels > levels.max() / 2) != mask.inverted).convert("L")


def coverage(mask: Image.Image, size: Size) -> Tensor:
    """uint8 [1, H, W]: how much of each pixel counts."""
    return torch.from_numpy(np.array(mask.resize(size, Image.Resampling.BOX)))[None]
