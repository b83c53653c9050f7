"""The metrics log: a line of JSON for every few steps, and TensorBoard on request."""

import json
import time
from pathlib import Path
from statistics import fmean
from typing import Any

from impasto.core.files.atomic import atomic_write, writing
from impasto.core.system.libraries import require
from impasto.run.checkpoints import Position

STEPS_A_LINE = 50


def require_tensorboard() -> Any:
    require("tensorboard")
    from torch.utils.tensorboard.writer import SummaryWriter

    return SummaryWriter


class MetricsLog:
    """Each line has the step, progress, training seconds, and the means of the method's figures."""

    def __init__(self, path: Path, start: Position, tensorboard: Path | None = None) -> None:
        self._path = path
        self._position = start
        self._pending: list[dict[str, float]] = []
        self.lines = kept = read_metrics(path, start.step)
        with atomic_write(path) as file:
            file.write("".join(json.dumps(line) + "\n" for line in kept).encode())
        self._began = time.monotonic() - (kept[-1]["seconds"] if kept else 0)
        self._board = None
        if tensorboard is not None:
            with writing(tensorboard):
                self._board = require_tensorboard()(str(tensorboard), purge_step=start.step + 1)

    def add(self, position: Position, figures: dict[str, float]) -> bool:
        """Returns whether a line is due."""
        self._position = position
        self._pending.append(figures)
        return position.step % STEPS_A_LINE == 0

    def postpone(self, seconds: float) -> None:
        self._began += seconds

    def flush(self) -> None:
        pending, self._pending = self._pending, []
        if not pending:
            return
        means = {name: fmean(figures[name] for figures in pending) for name in pending[-1]}
        step, seconds = self._position.step, round(time.monotonic() - self._began, 3)
        line = {"step": step, "progress": self._position.progress, "seconds": seconds, **means}
        self.lines.append(line)
        with writing(self._path), self._path.open("a") as file:
            file.write(json.dumps(line) + "\n")
            if self._board is not None:
                for name, value in means.items():
                    self._board.add_scalar(f"train/{name}", value, step)

    def close(self) -> None:
        if self._board is not None:
            self._board.close()


def read_metrics(path: Path, step: int) -> list[dict[str, float]]:
    """The lines up to that step. What a killed run logged after its last checkpoint is void."""
    lines = []
    for text in path.read_bytes().splitlines() if path.exists() else []:
        try:
            line = json.loads(text)
        except ValueError:  # cut short by the kill, or by a full disk
            continue
        if line["step"] <= step:
            lines.append(line)
    return lines
