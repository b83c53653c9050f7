"""Every setting that shapes a run. Nothing here imports torch."""

from __future__ import annotations

import json
from dataclasses import dataclass
from typing import Any

from impasto.core.config import CommonConfig, Plan
from impasto.core.files.schema import convert, to_builtins
from impasto.nerf.config import NerfConfig
from impasto.splat.config import SplatConfig


@dataclass(frozen=True, kw_only=True)
class Config(CommonConfig):
    """Every setting of a run. It has exactly one of `splat` and `nerf`."""

    splat: SplatConfig | None = None
    nerf: NerfConfig | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        moves = self.splat is not None and self.splat.dynamic is not None
        for key, is_on, wanted in (
            ("nerf", self.nerf is not None, self.method == "nerf"),
            ("splat", self.splat is not None, self.method != "nerf"),
            ("splat.dynamic", moves, self.method == "dynamic"),
        ):
            if is_on != wanted:
                verb = "needs" if wanted else "takes no"
                raise ValueError(
                    f"the method {self.method} {verb} settings under `{key}`, and a whole config "
                    "or a preset suits only its own method"
                )

    @property
    def plan(self) -> Plan:
        count = 0 if self.splat is None else self.splat.max_gaussians
        data, boxes = self.data, 1 if self.nerf is None else self.nerf.boxes
        return Plan(self.steps, self.time_budget, data.resolution, count, data.background, boxes)

    def to_json(self) -> dict[str, Any]:
        return dict(json.loads(json.dumps(to_builtins(self))))  # so that tuples become lists

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Config:
        return convert(fields, cls)
