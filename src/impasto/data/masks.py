"""Masks: finding a photo's, and reading which of its pixels count."""

import posixpath
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from impasto.data.capture import Mask
from impasto.data.files import find_file
from impasto.data.images import Size, as_stored, decoding

FOLDER = "masks"
INVERTED_PREFIX = "dynamic_mask_"  # instant-ngp's
WHOLLY = 250  # of 255: a shrunk pixel counts only if none of its parts was masked out


def find_mask(root: Path, images: Path, name: str) -> Mask | None:
    """The mask of `images / name`, in the masks folder of `root`, or beside the image."""
    stem = posixpath.splitext(name)[0]
    for folder in dict.fromkeys((FOLDER, images.name.replace("images", FOLDER, 1))):
        if folder.startswith(FOLDER):
            for candidate in (f"{name}.png", f"{stem}.png", name):
                if path := find_file(root / folder, candidate):
                    return Mask(path)
    parent, base = posixpath.split(stem)
    path = find_file(images / parent, f"{INVERTED_PREFIX}{base}.png")
    return None if path is None else Mask(path, inverted=True)


def read_mask(mask: Mask) -> Image.Image:
    """255 where the photo counts. The file's own white may be 1, 255 or 65,535."""
    with decoding(mask.path) as file:
        image = as_stored(file)
        if image.mode.startswith(("I", "F")):
            levels = np.asarray(image)
        else:
            levels = np.asarray(image.convert("RGBA"))
            levels = np.minimum(levels[..., :3].max(axis=2), levels[..., 3])
    return Image.fromarray((levels > levels.max() / 2) != mask.inverted).convert("L")


def coverage(mask: Image.Image, size: Size) -> Tensor:
    """uint8 [1, H, W]: how much of each pixel counts."""
    return torch.from_numpy(np.array(mask.resize(size, Image.Resampling.BOX)))[None]
