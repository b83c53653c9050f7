"""One part of the job: its deadline, its section of the report, and what has failed in it."""

import os
import time
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from gpu_job import processes
from gpu_job.processes import GRACE, Failure, Worker
from gpu_job.report import Report, excerpt
from gpu_job.sizes import Sizes

FAILED = "**failed**"
_WINDING_UP = GRACE + 4  # seconds


@dataclass(frozen=True)
class Job:
    report: Report
    sizes: Sizes
    scratch: Path
    environment: Mapping[str, str]
    scenes: Path | None
    only: Sequence[str]  # of the train part's runs, or none for all
    worker: Worker
    patience: float = 1  # multiplies the time that any one item may take


class Part:
    def __init__(self, job: Job, machine: dict, deadline: float) -> None:
        self.job, self.machine, self._deadline = job, machine, deadline
        self.report, self.sizes = job.report, job.sizes
        self.failures: dict[str, Failure] = {}
        self._status = self.report.add()
        self._outcome = "This part was cut off before its end."
        self._show_status()

    def left(self, most: float = float("inf"), *, sparing: float = 0) -> float:
        """Seconds for the next item, if `sparing` are to be left for those after it."""
        return min(
            most * self.job.patience, self._deadline - _WINDING_UP - sparing - time.monotonic()
        )

    def call(self, most: float, function: str, *arguments: object):
        return self.job.worker.call(self.left(most), function, *arguments)

    def run(self, command: Sequence[object], seconds: float, variables=None, **streams) -> str:
        environment = {**self.job.environment, **(variables or {})}
        return processes.run(command, environment, seconds, **streams)

    @contextmanager
    def item(self, name: str) -> Iterator[None]:
        """A failure within it is reported, and the part goes on."""
        print(f"{self.left():4.0f} s left: {name}", flush=True)
        try:
            yield
        except Failure as failure:
            self.fail(name, failure)
        except Exception:
            self.fail(name, Failure("the job itself has a fault", traceback.format_exc()))

    def fail(self, name: str, failure: Failure) -> None:
        print(f"FAILED {name}: {failure}", flush=True)
        self.failures[name] = failure
        self._show_status()

    def finish(self, seconds: float) -> None:
        verdict = "" if self.failures else " Nothing failed."
        self._outcome = f"This part took {seconds:.0f} s.{verdict}"
        self._show_status()

    def _show_status(self) -> None:
        blocks = [self._outcome]
        for name, failure in list(self.failures.items()):
            blocks += [f"**Failed: {name}**, as {failure}.", excerpt(failure.log)]
        self.report.set(self._status, "\n\n".join(filter(None, blocks)))


# For processes that run side by side. Threads that spin would take each other's cores.
SHARING = {"OMP_NUM_THREADS": "2", "OMP_WAIT_POLICY": "passive"}


def cores() -> int:
    return len(os.sched_getaffinity(0))


def side_by_side(tasks: Sequence[Callable[[], None]], most: int | None = None) -> None:
    """Only for work that is not timed."""
    pool = ThreadPoolExecutor(most or max(1, min(8, cores() // 2)))
    try:
        for future in [pool.submit(task) for task in tasks]:
            future.result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
