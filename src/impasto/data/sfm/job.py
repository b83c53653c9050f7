"""What the child process is given: a project with photos, and a list of them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

from impasto.core.files.atomic import atomic_write
from impasto.core.files.schema import convert
from impasto.data.gps import offsets_of

# For the last two, every photo has a pose.
Task = Literal["pose", "adjust", "triangulate"]

FEWEST_PHOTOS = 3
IMAGES, MASKS, CONTENTS = "images", "masks", "prepared.json"  # in the project
MODEL, FAILURES = "model", "failures.json"  # in the work folder


@dataclass(frozen=True)
class RawPhoto:
    """An upright JPEG or PNG in a project's images folder, and what its camera recorded."""

    name: str
    width: int
    height: int
    device: str  # photos that agree on this, their size and their focal length share a lens
    focal: float | None = None  # pixels
    taken: float | None = None  # seconds, on the device's own clock
    place: list[float] | None = None  # degrees north and east, and metres of altitude if known
    time: float | None = None  # seconds into its video, if the project has one clock
    # Metres east, north and, if known, up, from an origin that is stated nowhere.
    offset: list[float] | None = None
    panorama: bool = False  # equirectangular
    # These are of a photo that has been posed already.
    pose: list[list[float]] | None = None  # camera from world
    pinhole: list[float] | None = None  # fx, fy, cx and cy
    radial: bool = False  # whether that pinhole has square pixels, and may gain a radial term


def frame_name(index: int) -> str:
    """Runs find their frames again by these names."""
    return f"frame_{index:06}.jpg"


def is_frame(name: str) -> bool:
    return re.fullmatch(r"(.*/)?frame_\d{6,}\.jpg", name) is not None


def with_offsets(photos: Sequence[RawPhoto]) -> list[RawPhoto]:
    offsets = offsets_of([photo.place for photo in photos])
    return [replace(photo, offset=offset) for photo, offset in zip(photos, offsets, strict=True)]


@dataclass(frozen=True)
class Contents:
    photos: list[RawPhoto]
    notes: list[str]  # for the user, from when they were gathered
    masks: Sequence[str] = ()  # those in the masks folder that came with the photos
    depths: Sequence[str] = ()  # the paths in the project of depth maps and confidences that did
    failures: Mapping[str, str] = field(default_factory=dict)  # why each photo has no pose
    digests: Sequence[str] = ()  # of all the photos and videos that it came from
    moving: bool = False  # whether its photos are unposed clips of a moving scene, on one clock

    @classmethod
    def read(cls, project: Path) -> Contents:
        contents = convert(json.loads((project / CONTENTS).read_bytes()), cls)
        if any(photo.offset for photo in contents.photos):
            return contents
        return replace(contents, photos=with_offsets(contents.photos))  # 0.1.0 stored only places

    def write(self, project: Path) -> None:
        with atomic_write(project / CONTENTS) as file:
            file.write(json.dumps(asdict(self), indent=1).encode())
