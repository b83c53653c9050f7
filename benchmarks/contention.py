"""What one busy process beside it costs training, and what guarding against that costs when idle.

    python benchmarks/contention.py SCENE [--steps 1500] [--rounds 3]

Run it with nothing else on the machine. A shared machine's speed drifts by more than the costs in
question, so the cases run as processes that take turns, half a second at a time.
"""

import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import median

import tyro
from common.tables import heading, row

TURN = 0.5  # seconds
SPINNING = {"GOMP_SPINCOUNT": "300000"}  # OpenMP's own default, which impasto then leaves alone
CASES = {
    "Idle, threads always spin": (SPINNING, False),
    "Idle": ({}, False),
    "Beside a busy process, threads always spin": (SPINNING, True),
    "Beside a busy process": ({}, True),
}


class Case:
    """A run of fixed length, which is frozen between its turns."""

    def __init__(
        self, stack: ExitStack, scene: Path, steps: int, variables: dict[str, str], busy: bool
    ) -> None:
        self._run = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.seconds = self.stepping = 0.0
        train = ["-m", "impasto", "train", scene, "--out", self._run, "--steps", str(steps)]
        self._processes = []
        for words in ([*train, "--device", "cpu"], *[["-c", "while True: pass"]] * busy):
            quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
            process = subprocess.Popen(
                [sys.executable, *words], env=os.environ | variables, **quiet
            )
            process.send_signal(signal.SIGSTOP)
            stack.enter_context(process)
            stack.callback(process.kill)
            self._processes.append(process)

    def take_turn(self) -> bool:
        """Returns whether it has more to do."""
        training, began = self._processes[0], time.monotonic()
        has_loaded = (self._run / "metrics.jsonl").exists()
        for process in self._processes:
            process.send_signal(signal.SIGCONT)
        with suppress(subprocess.TimeoutExpired):
            if training.wait(TURN if has_loaded else TURN / 10):
                sys.exit("Training failed. Run it by itself to see why.")
        for process in self._processes:
            process.send_signal(signal.SIGSTOP)
        self.seconds += (seconds := time.monotonic() - began)
        self.stepping += seconds * has_loaded
        return training.returncode is None


def one_round(scene: Path, steps: int) -> list[Case]:
    with ExitStack() as stack:
        running = cases = [Case(stack, scene, steps, *case) for case in CASES.values()]
        while running := [case for case in running if case.take_turn()]:
            pass
    return cases


def main(scene: tyro.conf.Positional[Path], steps: int = 1500, rounds: int = 3) -> None:
    """Time a run in each case, and print medians over the rounds."""
    every = [one_round(scene, steps) for _ in range(rounds)]
    heading("Case", "Whole command", "Steps and saving", "Those, against the first case")
    for index, name in enumerate(CASES):
        whole = median(cases[index].seconds for cases in every)
        stepping = median(cases[index].stepping for cases in every)
        ratios = sorted(cases[index].stepping / cases[0].stepping for cases in every)
        spread = f"{median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"
        row(name, f"{whole:.1f} s", f"{stepping:.1f} s", spread)


if __name__ == "__main__":
    tyro.cli(main)
