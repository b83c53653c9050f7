"""What never changes about a run: run.json."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from impasto.core.camera import Camera
from impasto.core.frame import Frame
from impasto.core.options import TrainOptions
from impasto.core.plan import Plan
from impasto.data.capture import Photo

FORMAT_NAME = "impasto run"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Manifest:
    options: TrainOptions
    plan: Plan
    frame: Frame
    capture: Path  # absolute; where the capture was when the run began
    train: tuple[Photo, ...]  # cameras in the capture's coordinates, paths relative to it
    test: tuple[Photo, ...]

    def to_json(self) -> dict[str, Any]:
        init = self.options.init
        return {
            "format": FORMAT_NAME,
            "version": FORMAT_VERSION,
            "options": {**asdict(self.options), "init": init and str(init)},
            "plan": asdict(self.plan),
            "frame": asdict(self.frame),
            "capture": str(self.capture),
            "train": _photos_to_json(self.train),
            "test": _photos_to_json(self.test),
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Manifest:
        init = fields["options"]["init"]
        return cls(
            TrainOptions(**{**fields["options"], "init": init and Path(init)}),
            Plan(**_with_tuples(fields["plan"])),
            Frame(**_with_tuples(fields["frame"])),
            Path(fields["capture"]),
            _photos_from_json(fields["train"]),
            _photos_from_json(fields["test"]),
        )


def _photos_to_json(photos: Sequence[Photo]) -> list[dict[str, Any]]:
    return [{"name": p.name, "path": p.path.as_posix(), **p.camera.to_json()} for p in photos]


def _photos_from_json(entries: list[dict[str, Any]]) -> tuple[Photo, ...]:
    return tuple(
        Photo(fields.pop("name"), Path(fields.pop("path")), Camera.from_json(fields))
        for fields in map(dict, entries)
    )


def _with_tuples(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: tuple(v) if isinstance(v, list) else v for name, v in fields.items()}
