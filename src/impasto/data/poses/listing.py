"""What a pose file says, before any image has been opened. Every pose reader returns this."""

import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from impasto.core.camera import Array
from impasto.core.view import SeedPoints
from impasto.core.world_frame import Vector
from impasto.data.capture import DepthMap, Mask
from impasto.data.gps import Place
from impasto.data.lenses import Lens

TRACKED = "they come from a phone's tracking"
_ROTATION_TOLERANCE = 0.01  # lets through matrices rounded to three decimals


@dataclass(frozen=True)
class Entry:
    name: str
    path: Path
    camera_from_world: Array | None  # None where the pose is unusable
    lens_for: Callable[[int, int], Lens]  # of the image's width and height, which some formats need
    mask: Mask | None = None
    time: float = 0.0
    depth: DepthMap | None = None


@dataclass(frozen=True)
class Listing:
    source: Path  # the file to name in messages
    train: tuple[Entry, ...]
    test: tuple[Entry, ...] = ()
    seeds: SeedPoints | None = None
    warnings: tuple[str, ...] = ()
    applied_transform: list[list[float]] | None = None  # see Capture
    metres: float | None = None  # in a unit of its coordinates, if the format says
    up: Vector | None = None  # against gravity, if a sensor or a survey has measured that
    offsets: Mapping[str, Place | None] = field(default_factory=dict)  # by GPS: see RawPhoto
    rough: str | None = None  # why its poses may need bundle adjustment


def pose_from_axes(axes: Array, eye: Array) -> Array | None:
    """camera_from_world, from columns right, down and forward. None unless they are a rotation."""
    left, stretches, right = np.linalg.svd(axes)
    rotation = (left @ right).T  # the nearest rotation, free of scale and rounding
    if not stretches[2] > (1 - _ROTATION_TOLERANCE) * stretches[0] or np.linalg.det(rotation) < 0:
        return None
    return np.column_stack([rotation, -rotation @ eye])


def posix_name(name: str) -> str:
    return posixpath.normpath(name.replace("\\", "/"))


def is_foreign(label: str) -> bool:
    """Whether it is a path on the machine that wrote the file."""
    first = label.partition("/")[0]
    return first in ("", "..") or first.endswith(":")
