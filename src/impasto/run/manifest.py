"""What never changes about a run: run.json."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from impasto.core.camera import Camera
from impasto.core.files.schema import convert
from impasto.core.world_frame import WorldFrame
from impasto.data.capture import DepthMap, Mask, Photo
from impasto.data.faces import Face
from impasto.data.lenses import Lens
from impasto.run import migration
from impasto.run.config import Config

FORMAT_NAME = "impasto run"
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Manifest:
    config: Config
    frame: WorldFrame
    capture: Path  # absolute; where the capture was when the run began
    train: tuple[Photo, ...]  # cameras in the capture's coordinates, paths relative to it
    test: tuple[Photo, ...]
    prepared: str | None = None  # if it had no poses, the key of the project that paths start from
    applied_transform: list[list[float]] | None = None  # see Capture
    plugins: tuple[str, ...] = ()  # a record for the user; nothing imports them from here
    adjusted: bool = False  # whether bundle adjustment has changed the capture's poses
    unused: tuple[str, ...] = ()  # the digests of raw photos and videos that it left out

    @property
    def photos(self) -> tuple[Photo, ...]:
        return self.train + self.test

    def to_json(self) -> dict[str, Any]:
        return {
            "format": FORMAT_NAME,
            "version": FORMAT_VERSION,
            "config": self.config.to_json(),
            "plugins": self.plugins,
            "frame": asdict(self.frame),
            "capture": str(self.capture),
            "prepared": self.prepared,
            "adjusted": self.adjusted,
            "unused": self.unused,
            "applied_transform": self.applied_transform,
            "train": _photos_to_json(self.train),
            "test": _photos_to_json(self.test),
            "digests": {photo.name: photo.digest for photo in self.photos},
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Manifest:
        if fields["version"] == 1:
            fields = migration.manifest_from_1(fields)
        digests = dict(fields["digests"])
        return cls(
            Config.from_json(fields["config"]),
            convert(fields["frame"], WorldFrame),
            Path(fields["capture"]),
            _photos_from_json(fields["train"], digests),
            _photos_from_json(fields["test"], digests),
            fields["prepared"],
            fields["applied_transform"],
            convert(fields["plugins"], tuple[str, ...]),
            convert(fields.get("adjusted", False), bool),
            convert(fields.get("unused", ()), tuple[str, ...]),
        )


def _photos_to_json(photos: Sequence[Photo]) -> list[dict[str, Any]]:
    return [_photo_to_json(photo) for photo in photos]


def _photo_to_json(photo: Photo) -> dict[str, Any]:
    fields = {"name": photo.name, "path": photo.path.as_posix(), **photo.camera.to_json()}
    if photo.lens is not None:
        fields["lens"] = photo.lens.to_json()
    if photo.mask is not None:
        fields["mask"] = {"path": photo.mask.path.as_posix(), "inverted": photo.mask.inverted}
    if photo.turns:
        fields["turns"] = photo.turns
    if photo.face is not None:
        fields["face"] = photo.face._asdict()
    if photo.tripod:
        fields["tripod"] = photo.tripod
    if photo.depth is not None:
        path, confidence = (name and name.as_posix() for name in photo.depth[:2])
        fields["depth"] = {**photo.depth._asdict(), "path": path, "confidence": confidence}
    return fields


def _photos_from_json(entries: list[dict[str, Any]], digests: dict[str, str]) -> tuple[Photo, ...]:
    return tuple(_photo_from_json(digests.get(fields["name"]), **fields) for fields in entries)


def _photo_from_json(
    digest: str | None,
    name: str,
    path: str,
    lens: Any = None,
    mask: Any = None,
    turns: int = 0,
    face: Any = None,
    depth: Any = None,
    tripod: Sequence[int] = (),
    **camera: Any,
) -> Photo:
    return Photo(
        name,
        Path(path),
        Camera.from_json(camera),
        lens and Lens.of(**lens),
        mask and Mask(Path(mask["path"]), mask["inverted"]),
        turns,
        digest,
        face=face and Face(**face),
        depth=depth and DepthMap(**depth).with_paths(Path),
        tripod=tuple(tripod),
    )
