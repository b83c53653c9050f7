"""What one busy process beside it costs training, and what guarding against that costs when idle.

    python benchmarks/contention.py SCENE [--steps 1500] [--rounds 5]

Run it with nothing else on the machine. The cases take turns, and each figure is a median.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from unittest import mock

import tyro
from commands import time_training

SPINNING = {"GOMP_SPINCOUNT": "300000"}  # OpenMP's own default, which impasto then leaves alone
CASES = {
    "Idle, threads always spinning": (SPINNING, False),
    "Idle": ({}, False),
    "Beside a busy process, threads always spinning": (SPINNING, True),
    "Beside a busy process": ({}, True),
}


def measure(scene: Path, steps: int, variables: dict[str, str], busy: bool) -> tuple[float, float]:
    """The seconds of the steps, and of the whole command."""
    with ExitStack() as stack:
        run = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        stack.enter_context(mock.patch.dict(os.environ, variables))
        if busy:
            other = stack.enter_context(subprocess.Popen([sys.executable, "-c", "while True: pass"]))
            stack.callback(other.kill)
        cost = time_training(scene, run, "--steps", str(steps))
        last = (run / "metrics.jsonl").read_text().splitlines()[-1]
        return json.loads(last)["seconds"], cost.seconds


def main(scene: tyro.conf.Positional[Path], steps: int = 1500, rounds: int = 5) -> None:
    """Time a run of fixed length in each case."""
    times = [[measure(scene, steps, *case) for case in CASES.values()] for _ in range(rounds)]
    print("| Case | Steps | Whole command | Steps, against the first case |\n|---|---|---|---|")
    for index, name in enumerate(CASES):
        stepping, whole = (median(each[index][part] for each in times) for part in (0, 1))
        ratios = sorted(each[index][0] / each[0][0] for each in times)
        spread = f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        print(f"| {name} | {stepping:.1f} s | {whole:.1f} s | {spread} |")


if __name__ == "__main__":
    tyro.cli(main)
