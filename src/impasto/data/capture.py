"""A capture once it has been read: photos with cameras, split into training and test."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from impasto.core.camera import Camera
from impasto.core.view import SeedPoints
from impasto.data.lenses import Lens


class Mask(NamedTuple):
    path: Path
    inverted: bool = False  # whether white, and not black, marks what to ignore


@dataclass(frozen=True)
class Photo:
    name: str  # as in the pose file, with forward slashes; unique within its capture
    path: Path
    camera: Camera  # of the undistorted photo, at the scale of the image file
    lens: Lens | None = None  # of the image file, if that must be undistorted
    mask: Mask | None = None

    def with_paths(self, change: Callable[[Path], Path]) -> Photo:
        mask = self.mask and self.mask._replace(path=change(self.mask.path))
        return replace(self, path=change(self.path), mask=mask)


@dataclass(frozen=True)
class Capture:
    root: Path
    train: tuple[Photo, ...]
    test: tuple[Photo, ...]
    seeds: SeedPoints | None
    has_alpha: bool
    warnings: tuple[str, ...]
    # 3×4, that nerfstudio has already applied to the poses. Its camera paths are from before that.
    applied_transform: list[list[float]] | None = None
