"""What one `train` command was asked to do, and what came of it."""

from __future__ import annotations

import threading
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from impasto.core.options import BackendName, DeviceName
from impasto.train.config.request import Request
from impasto.train.events import Listener, ignore
from impasto.train.loop import Watcher


@dataclass(frozen=True)
class Trained:
    folder: Path
    steps: int
    finished: bool  # false if it was stopped; `resume` carries on
    rank: int = 0  # of this process, under torchrun
    advice: tuple[str, ...] = ()  # what limited a run that has just finished


@dataclass(frozen=True)
class Job:
    data: Path
    folder: Path
    device: DeviceName
    backend: BackendName
    # But for the plugins, the rest matter only to the leader, which tells the others its decisions.
    request: Request = field(default_factory=Request)
    resume: bool = False
    overwrite: bool = False
    tensorboard: bool = False
    checkpoint_seconds: float = 60.0
    listener: Listener = ignore
    stop: threading.Event = field(default_factory=threading.Event)
    began: float = field(default_factory=time.monotonic)
    viewer: Watcher | None = None
    launchers: tuple[int, ...] = ()  # see `launcher_token`

    def to_followers(self) -> dict[str, Any]:
        paths = {"data": str(self.data), "folder": str(self.folder)}
        plugins = [plugin.source for plugin in self.request.registry.plugins]
        return paths | {"device": self.device, "backend": self.backend, "plugins": plugins}

    @classmethod
    def for_followers(cls, given: dict[str, Any]) -> Job:
        paths, request = (
            (Path(given["data"]), Path(given["folder"])),
            Request.of(plugins=given["plugins"]),
        )
        return cls(*paths, given["device"], given["backend"], request)
