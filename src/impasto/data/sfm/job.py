"""What the child process is given: a project with photos, and a list of them."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from impasto.core.files.atomic import atomic_write
from impasto.core.files.schema import convert

Report = Callable[[str, float], None]  # a stage, and how much of it is done

FEWEST_PHOTOS = 3
IMAGES, MASKS, CONTENTS = "images", "masks", "prepared.json"  # in the project
MODEL = "model"  # in the work folder

_EQUATORIAL_RADIUS, _ECCENTRICITY_SQUARED = 6_378_137.0, 6.69437999e-3  # WGS 84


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


def with_offsets(photos: Sequence[RawPhoto]) -> list[RawPhoto]:
    """Gives an offset to each that has a place.

    The axes are those of the ground at the first, since the Earth's own would betray where it is.
    """
    places = {index: photo.place for index, photo in enumerate(photos) if photo.place}
    if not places:
        return list(photos)
    latitude, longitude = np.radians([place[:2] for place in places.values()]).T
    longitude = longitude - longitude[0]
    sine, cosine = np.sin(latitude), np.cos(latitude)
    radius = _EQUATORIAL_RADIUS / np.sqrt(1 - _ECCENTRICITY_SQUARED * sine**2)
    outward, east = radius * cosine * np.cos(longitude), radius * cosine * np.sin(longitude)
    polar = radius * (1 - _ECCENTRICITY_SQUARED) * sine
    north = cosine[0] * (polar - polar[0]) - sine[0] * (outward - outward[0])
    base = next((place[2] for place in places.values() if len(place) > 2), 0.0)
    offsets = {
        index: np.round([x, y, *(altitude - base for altitude in place[2:])], 2).tolist()
        for (index, place), x, y in zip(places.items(), east, north, strict=True)
    }
    return [replace(photo, offset=offsets.get(index)) for index, photo in enumerate(photos)]


@dataclass(frozen=True)
class Contents:
    photos: list[RawPhoto]
    notes: list[str]  # for the user, from when they were gathered
    masks: Sequence[str] = ()  # those in the masks folder that came with the photos

    @classmethod
    def read(cls, project: Path) -> Contents:
        contents = convert(json.loads((project / CONTENTS).read_bytes()), cls)
        if any(photo.offset for photo in contents.photos):
            return contents
        return replace(contents, photos=with_offsets(contents.photos))  # 0.1.0 stored only places

    def write(self, project: Path) -> None:
        with atomic_write(project / CONTENTS) as file:
            file.write(json.dumps(asdict(self), indent=1).encode())
