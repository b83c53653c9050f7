"""What the viewer's panels hold between starts, which no export reads."""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from impasto.core.camera import Camera
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.core.files.schema import Positive, convert, to_builtins
from impasto.core.trim import Box
from impasto.export.paths.camera_path import SECONDS
from impasto.run.folder import DRAFTS, Run


@dataclass(frozen=True)
class Drafts:
    box: Box | None = None  # the crop's, while that is off
    keyframes: tuple[Camera, ...] = ()
    seconds: Positive = SECONDS
    loop: bool = False


class DraftStore:
    def __init__(self, run: Run | None) -> None:
        self._path, self.now = None if run is None else run.folder / DRAFTS, Drafts()
        if self._path is not None:
            with suppress(OSError, ValueError):  # a damaged one should not keep the scene shut
                self.now = convert(json.loads(self._path.read_bytes()), Drafts)

    def change(self, **changes: Any) -> None:
        self.now = replace(self.now, **changes)
        if self._path is not None:
            with suppress(ImpastoError), atomic_write(self._path) as file:  # a run may be read-only
                file.write(json.dumps(to_builtins(self.now)).encode())
