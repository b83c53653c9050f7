"""A capture once it has been read: photos with cameras, split into training and test."""

from dataclasses import dataclass
from pathlib import Path

from impasto.core.camera import Camera
from impasto.core.view import SeedPoints


@dataclass(frozen=True)
class Photo:
    name: str  # as in the pose file, with forward slashes; unique within its capture
    path: Path
    camera: Camera  # at the size of the image file


@dataclass(frozen=True)
class Capture:
    root: Path
    train: tuple[Photo, ...]
    test: tuple[Photo, ...]
    seeds: SeedPoints | None
    has_alpha: bool
    warnings: tuple[str, ...]
