"""What a pose file says, before any image has been opened. Every pose reader returns this."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from impasto.core.camera import Camera
from impasto.core.view import SeedPoints

MAX_IMAGE_SIDE = 1_000_000


@dataclass(frozen=True)
class Entry:
    name: str
    path: Path
    # From the image's width and height, which some formats need, to the camera at the size that
    # the pose file declares. None where the pose is unusable.
    camera_for: Callable[[int, int], Camera] | None


@dataclass(frozen=True)
class Listing:
    source: Path  # the file to name in messages
    train: tuple[Entry, ...]
    test: tuple[Entry, ...] = ()
    seeds: SeedPoints | None = None
    warnings: tuple[str, ...] = ()


def posix_name(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def is_image_side(pixels: float) -> bool:
    return 1 <= pixels <= MAX_IMAGE_SIDE
