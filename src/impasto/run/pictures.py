"""The pictures that a run folder holds."""

import re
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from impasto.core.files.atomic import atomic_write, writing
from impasto.core.protocols import ViewSource, view_within
from impasto.core.view import Colour

THUMBNAIL_SIZE = 160  # pixels on the longer side
ERROR_AT_WHITE = 0.25


def as_pixels(image: Tensor) -> NDArray[np.uint8]:
    """From [3, H, W] in [0, 1] to [H, W, 3]."""
    planes = (image * 255).round_().clamp_(0, 255).byte().numpy(force=True)
    return np.stack(list(planes), axis=2)


def save_picture(path: Path, image: Tensor) -> None:
    pixels = as_pixels(image)
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path, quality=85, compress_level=1)


def save_poster(path: Path, picture: Image.Image) -> None:
    """As a JPEG, which another process may read at any moment."""
    with atomic_write(path) as file:
        picture.save(file, "JPEG", quality=88)


def save_thumbnails(folder: Path, split: str, views: ViewSource, background: Colour) -> None:
    for index in range(len(views.cameras)):
        view = view_within(views, index, THUMBNAIL_SIZE)
        save_picture(folder / thumbnail_name(split, index), view.over(background))


def thumbnail_name(split: str, index: int) -> str:
    return f"{split}-{index:04}.jpg"


def heat_colours(heat: Tensor) -> Tensor:
    """From [H, W] to [3, H, W]: black at 0, then red, yellow, and white at 1."""
    return torch.stack([3 * heat - channel for channel in range(3)]).clamp_(0, 1)


def comparison_sheet(photo: Tensor, render: Tensor) -> Tensor:
    """The photo, the render and a heat map of their difference, side by side."""
    error = (render - photo).abs().mean(dim=0) / ERROR_AT_WHITE
    return torch.cat([photo, render, heat_colours(error)], dim=2)


def sheet_name(index: int, photo_name: str) -> str:
    """A photo's name may hold folders, dots or anything else; this stays one plain file name."""
    return f"{index:04}-{re.sub(r'[^A-Za-z0-9_-]+', '_', photo_name)[-80:]}.png"
