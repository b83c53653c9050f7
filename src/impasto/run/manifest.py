"""What never changes about a run: run.json."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from impasto.core.camera import Camera
from impasto.core.options import TrainOptions
from impasto.core.plan import Plan
from impasto.core.world_frame import WorldFrame
from impasto.data.capture import Mask, Photo
from impasto.data.lenses import Lens

FORMAT_NAME = "impasto run"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    options: TrainOptions
    plan: Plan
    frame: WorldFrame
    capture: Path  # absolute; where the capture was when the run began
    train: tuple[Photo, ...]  # cameras in the capture's coordinates, paths relative to it
    test: tuple[Photo, ...]
    prepared: str | None = None  # if it had no poses, the key of the project that paths start from
    applied_transform: list[list[float]] | None = None  # see Capture

    def to_json(self) -> dict[str, Any]:
        init = self.options.init
        return {
            "format": FORMAT_NAME,
            "version": FORMAT_VERSION,
            "options": {**asdict(self.options), "init": init and str(init)},
            "plan": asdict(self.plan),
            "frame": asdict(self.frame),
            "capture": str(self.capture),
            "prepared": self.prepared,
            "applied_transform": self.applied_transform,
            "train": _photos_to_json(self.train),
            "test": _photos_to_json(self.test),
            "digests": {photo.name: photo.digest for photo in self.train + self.test},
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Manifest:
        init, digests = fields["options"]["init"], dict(fields.get("digests", {}))
        return cls(
            TrainOptions(**{**fields["options"], "init": init and Path(init)}),
            Plan(**_with_tuples(fields["plan"])),
            WorldFrame(**_with_tuples(fields["frame"])),
            Path(fields["capture"]),
            _photos_from_json(fields["train"], digests),
            _photos_from_json(fields["test"], digests),
            fields["prepared"],
            fields["applied_transform"],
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
    )


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
