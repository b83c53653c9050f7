"""From a pose file's entries to photos, by way of their image headers."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from impasto.core.camera import Camera
from impasto.core.errors import ImpastoError
from impasto.core.files.naming import some_of
from impasto.data.capture import Photo
from impasto.data.faces import DOWN, NADIR, Face, faces_of
from impasto.data.files import is_file
from impasto.data.images.decoding import Size, read_header
from impasto.data.images.undistortion import straightened
from impasto.data.lenses import Lens
from impasto.data.poses.listing import Entry

_RESHAPED = "cropped or stretched since they were posed"


class Inspector:
    """Remembers what the user should hear about."""

    def __init__(self, source: Path) -> None:
        self._source = source
        self._skipped: defaultdict[str, list[str]] = defaultdict(list)  # paths by reason

    def photos(self, entries: Sequence[Entry]) -> tuple[Photo, ...]:
        return tuple(photo for entry in entries for photo in self._photos(entry))

    def skipped_summary(self) -> str:
        return "; ".join(
            f"{len(paths)} {reason} ({some_of(paths)})" for reason, paths in self._skipped.items()
        )

    def warnings(self) -> tuple[str, ...]:
        return (f"Skipped photos: {self.skipped_summary()}.",) if self._skipped else ()

    def require_most_in_shape(self, usable: int) -> None:
        reshaped = self._skipped.get(_RESHAPED, [])
        if reshaped and len(reshaped) >= usable:
            raise ImpastoError(
                f"{len(reshaped)} photos differ in shape from their cameras in {self._source} "
                f"({some_of(reshaped)}), so they were {_RESHAPED}. Put the originals back, or "
                "pose these again with `impasto prepare`."
            )

    def _photos(self, entry: Entry) -> list[Photo]:
        """One, or each of its faces, or none if it is skipped."""
        header = read_header(entry.path)
        if header is None:
            return self._skip("unreadable" if is_file(entry.path) else "missing", entry.path)
        if entry.camera_from_world is None:
            return self._skip("without a finite pose", entry.path)
        if entry.mask is not None and read_header(entry.mask.path) is None:
            return self._skip("whose mask is missing or unreadable", entry.mask.path)
        lens = entry.lens_for(*header.size)
        pinholes = _pinholes(lens)
        if not pinholes:
            raise ImpastoError(
                f"{self._source}: the {lens.model.name} lens of {entry.name} cannot be "
                f"undistorted. Check its parameters, {lens.parameters}."
            )
        size = header.size_like((lens.width, lens.height))
        turns = 0 if _same_shape(lens, size) else 1  # turns.py finds which way
        width, height = size[::-1] if turns else size
        if not _same_shape(lens, (width, height)):
            return self._skip(_RESHAPED, entry.path)
        photos = []
        for face, pinhole, distorted in pinholes:
            camera = pinhole.resized(
                max(1, round(pinhole.width * width / lens.width)),
                max(1, round(pinhole.height * height / lens.height)),
            )
            whole = entry.camera_from_world
            pose = whole if face is None else face.rotation @ whole
            camera = replace(camera, camera_from_world=pose, time=entry.time)
            name = entry.name if face is None else face.name_in(entry.name)
            photo = Photo(name, entry.path, camera, lens if distorted else None, entry.mask, turns)
            below = face and face.name == DOWN and lens.is_panorama and entry.mask is None
            tripod = (NADIR,) if below else ()
            photos.append(replace(photo, face=face, depth=entry.depth, tripod=tripod))
        return photos

    def _skip(self, reason: str, path: Path) -> list[Photo]:
        self._skipped[reason].append(str(path))
        return []


def _pinholes(lens: Lens) -> list[tuple[Face | None, Camera, bool]]:
    """Each with whether the photo must be resampled to fit it."""
    if not lens.model.perspective:
        return [(face, camera, True) for face, camera in faces_of(lens)]
    found = straightened(lens)
    return [] if found is None else [(None, *found)]


def _same_shape(lens: Lens, size: Size) -> bool:
    """Whether one scale takes the lens to `size`, give or take a pixel of rounding a side."""
    x, y = size[0] / lens.width, size[1] / lens.height
    return abs(x - y) <= max(1, x) * (1 / lens.width + 1 / lens.height)
