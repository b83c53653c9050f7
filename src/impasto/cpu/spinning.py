"""Lets OpenMP's threads spin between kernels only while they have the cores to themselves.

On idle cores, spinning saves the time that waking a thread takes. Beside another process it is
ruinous: one thread spins away its turn while the thread that it waits for has no core.

libgomp reads its settings once, when torch loads it. But it also stops spinning whenever it has
more threads than there are processors, as its manual says under GOMP_SPINCOUNT. So while the cores
are contended, a second team of threads is kept asleep.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

TASKS = Path("/proc/self/task")
MOST_DELAY = 0.2  # of one thread's time; it is 0.01 on idle cores, and over 0.5 beside a process
_SECONDS, _SECONDS_A_THREAD = 0.1, 0.003  # between looks, so that they cost under 1%
_USERS_CHOICES = {"OMP_WAIT_POLICY", "GOMP_SPINCOUNT"}


class SpinControl:
    def __init__(self) -> None:
        self._lock, self._due = threading.Lock(), 0.0
        self._before: dict[str, tuple[int, int]] = {}
        self._release: threading.Event | None = None  # ends the sleeping team, if there is one

    def update(self, threads: int, start_team: Callable[[int], None]) -> None:
        """Called before each kernel, from any thread."""
        if threads == 1 or time.perf_counter() < self._due or not self._lock.acquire(False):
            return
        try:
            contended = not _USERS_CHOICES & os.environ.keys() and self._delay() > MOST_DELAY
            self._due = time.perf_counter() + _SECONDS + _SECONDS_A_THREAD * len(self._before)
            if contended and self._release is None:
                self._release = hold_team(threads, start_team)
            elif not contended and self._release is not None:
                self._release.set()
                self._release = None
        finally:
            self._lock.release()

    def _delay(self) -> float:
        """The time that threads have spent ready but with no core, over the busiest one's time."""
        before, self._before = self._before, _scheduler_times()
        changes = [
            (running - before[task][0], waiting - before[task][1])
            for task, (running, waiting) in self._before.items()
            if task in before
        ]
        return sum(waiting for _, waiting in changes) / max([1, *map(sum, changes)])


def hold_team(threads: int, start_team: Callable[[int], None]) -> threading.Event:
    """A team lasts as long as the thread that started it, which ends when the event is set."""
    cores = len(psutil.Process().cpu_affinity())
    size = max(2, cores - threads + 2)  # libgomp does not count the starter
    started, release = threading.Event(), threading.Event()

    def hold() -> None:
        try:
            start_team(size)
        finally:
            started.set()
        release.wait()

    threading.Thread(target=hold, name="impasto sleeping team", daemon=True).start()
    started.wait()
    return release


def _scheduler_times() -> dict[str, tuple[int, int]]:
    """Each thread's nanoseconds on a core, and in the queue for one. Only Linux has them."""
    times = {}
    for path in TASKS.glob("*"):
        with suppress(OSError, ValueError):  # it may just have ended
            running, waiting, _ = map(int, (path / "schedstat").read_bytes().split())
            times[path.name] = running, waiting
    return times
