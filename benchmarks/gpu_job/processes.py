"""Child processes that end by a deadline, with everything that they started."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

GRACE = 8.0  # seconds from an interrupt, on which training saves and ends its workers, to a kill
WORKER = sys.executable, "-m", "gpu_job.device"

_running: set["Process"] = set()


class Failure(Exception):
    def __init__(self, cause: str, log: str = "") -> None:
        super().__init__(cause)
        self.log = log


class OutOfTime(Failure):
    pass


class Process:
    """Its standard error goes to a log, and so does its output unless that is asked for."""

    def __init__(self, command: Sequence[object], environment: Mapping[str, str], **streams):
        self._log = tempfile.TemporaryFile("a+b")  # noqa: SIM115
        self.child = subprocess.Popen(
            list(map(str, command)),
            env=environment,
            start_new_session=True,
            **{"stdin": subprocess.DEVNULL, "stdout": self._log, "stderr": self._log, **streams},
        )
        _running.add(self)

    def end(self) -> str:
        """Returns the log."""
        _running.discard(self)
        if self.child.poll() is None:
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self.child.pid, signal.SIGINT)
                self.child.wait(GRACE)
        # ninja gives each compiler a process group of its own, but all stay in the session.
        for entry in Path("/proc").glob("[0-9]*"):
            with suppress(ProcessLookupError, PermissionError):
                if os.getsid(int(entry.name)) == self.child.pid:
                    os.kill(int(entry.name), signal.SIGKILL)
        with suppress(subprocess.TimeoutExpired):  # one that is stuck in the driver cannot die
            self.child.wait(1)
        self._log.seek(0)
        return self._log.read().decode(errors="replace")


def end_all() -> None:
    while _running:
        _running.pop().end()


def run(
    command: Sequence[object], environment: Mapping[str, str], seconds: float, **streams
) -> str:
    """Returns the log, or raises a Failure that has it."""
    _require_time(seconds)
    process = Process(command, environment, **streams)
    try:
        status = process.child.wait(seconds)
    except subprocess.TimeoutExpired:
        raise _overran(seconds, process.end()) from None
    log = process.end()
    if status:
        raise _stopped(status, log)
    return log


class Worker:
    """Calls the functions in `gpu_job.device`, in a new process after each failure."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment, self._process = environment, None

    def call(self, seconds: float, function: str, *arguments: object):
        _require_time(seconds)
        if self._process is None:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            self._process = Process(WORKER, self._environment, **pipes)
        child, answer, deadline = self._process.child, b"", time.monotonic() + seconds
        with suppress(BrokenPipeError):
            child.stdin.write(request(function, *arguments))
        while not answer.endswith(b"\n"):
            if not select.select([child.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
                raise _overran(seconds, self.close())
            if not (piece := child.stdout.read(1 << 16)):
                with suppress(subprocess.TimeoutExpired):
                    child.wait(1)  # for its own status, and not that of an interrupt
                log = self.close()
                raise _stopped(child.returncode, log)
            answer += piece
        return json.loads(answer)

    def close(self) -> str:
        process, self._process = self._process, None
        return "" if process is None else process.end()


def request(function: str, *arguments: object) -> bytes:
    return json.dumps([function, *arguments]).encode() + b"\n"


def _require_time(seconds: float) -> None:
    if seconds <= 0:
        raise OutOfTime("there was no time left to start it")


def _overran(seconds: float, log: str) -> Failure:
    return OutOfTime(f"it had not ended after {seconds:.0f} s", log)


def _stopped(status: int | None, log: str) -> Failure:
    how = signal.strsignal(-status) if status and status < 0 else f"status {status}"
    return Failure(f"it ended with {how}", log)
