"""Measures commands from outside, as a user would."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from impasto.run.folder import METRICS
from impasto.train.metrics import read_metrics

TEST_EVERY = 8
COST = "cost.json"


@dataclass(frozen=True)
class Cost:
    seconds: float  # from before the process starts until it has ended
    peak_bytes: int


def time_python(*words: str | Path) -> Cost:
    began = time.monotonic()
    with subprocess.Popen(
        [sys.executable, *words], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - began
    if status:
        sys.exit(printed)
    return Cost(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def time_training(scene: Path, run: Path, *flags: str) -> Cost:
    fixed = "--test-every", str(TEST_EVERY), "--device", "cpu"
    return time_python("-m", "impasto", "train", scene, "--out", run, *fixed, *flags)


def trained(scene: Path, run: Path, *flags: object) -> Path:
    """A run that is already there is used again. What a new one cost is kept in it."""
    if not run.exists():
        unfinished = run.with_name(f"{run.name}.unfinished")
        cost = time_training(scene, unfinished, "--overwrite", *map(str, flags))
        (unfinished / COST).write_text(json.dumps(vars(cost)))
        unfinished.rename(run)
    return run


def trained_for(seconds: float, scene: Path, runs: Path, method: str = "splat") -> Path:
    """With default options, under a name by which other benchmarks find it."""
    run = runs / f"{scene.name}-{method}-{seconds:g}s"
    return trained(scene, run, "--time-budget", seconds, "--method", method)


def cost_of(run: Path) -> Cost:
    return Cost(**json.loads((run / COST).read_text()))


def log_of(run: Path) -> list[dict[str, float]]:
    return read_metrics(run / METRICS, sys.maxsize)
