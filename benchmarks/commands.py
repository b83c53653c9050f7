"""Measures `impasto train` from outside, as a user would."""

import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

from impasto.train.run import Run

TEST_EVERY = 8


@dataclass(frozen=True)
class Cost:
    seconds: float  # from before the process starts until it has ended
    peak_bytes: int
    steps: int


def time_training(scene: Path, run: Path, *flags: str) -> Cost:
    words = ["train", str(scene), "--out", str(run), "--test-every", str(TEST_EVERY)]
    words += ["--device", "cpu", *flags]
    began = time.monotonic()
    with subprocess.Popen(
        [sys.executable, "-m", "impasto", *words],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.monotonic() - began
    if status:
        sys.exit(printed)
    unit = 1 if sys.platform == "darwin" else 1024
    return Cost(seconds, usage.ru_maxrss * unit, Run.open(run).load_checkpoint()[1].step)
