"""What the child process is given: a project with photos, and a list of them."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

from impasto.core.atomic import atomic_write

Report = Callable[[str, float], None]  # a stage, and how much of it is done

FEWEST_PHOTOS = 3
IMAGES, MASKS, CONTENTS = "images", "masks", "prepared.json"  # in the project
MODEL = "model"  # in the work folder


@dataclass(frozen=True)
class RawPhoto:
    """An upright JPEG or PNG in a project's images folder, and what its camera recorded."""

    name: str
    width: int
    height: int
    device: str  # photos that agree on this, their size and their focal length share a lens
    focal: float | None = None  # pixels
    taken: float | None = None  # seconds, on the device's own clock
    place: list[float] | None = None  # degrees north and east
    time: float | None = None  # seconds into its video, if the project has one clock


@dataclass(frozen=True)
class Contents:
    photos: list[RawPhoto]
    notes: list[str]  # for the user, from when they were gathered

    @classmethod
    def read(cls, project: Path) -> Contents:
        fields = json.loads((project / CONTENTS).read_bytes())
        return cls([RawPhoto(**photo) for photo in fields["photos"]], fields["notes"])

    def write(self, project: Path) -> None:
        with atomic_write(project / CONTENTS) as file:
            file.write(json.dumps(asdict(self), indent=1).encode())
