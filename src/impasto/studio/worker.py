"""Trains or shows one project, in a child of the server.

It stops when its standard input closes, which also happens if the server is killed.
"""

import os
import signal
import sys
import time
from contextlib import suppress
from urllib.parse import urlsplit

import msgspec
from filelock import FileLock

from impasto import ImpastoError, ServerOptions, TrainOptions, api
from impasto.api import hosting
from impasto.studio.messages import Ended, Listening, Message, Note, Progress
from impasto.studio.projects import HOME, Project

_ANY_PORT = ServerOptions(port=0)
_CHECKPOINT_SECONDS = 30.0
_SECONDS_A_MESSAGE = 0.25
_SECONDS_TO_JUDGE = 2.0  # a stage's pace


class Reporter:
    """A listener that passes events on to the server."""

    def __init__(self, project: Project) -> None:
        self._project, self._last, self._due = project, Progress(), 0.0
        self._stage, self._began = "", (0.0, 0.0)  # the time, and the progress then
        # Whatever a library prints goes to the log, and so cannot be taken for a message.
        self._pipe = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

    def send(self, message: Message) -> None:
        with suppress(OSError):  # with the server gone, there is still a checkpoint to save
            os.write(self._pipe, msgspec.json.encode(message) + b"\n")

    def __call__(self, event: hosting.Event) -> None:
        now = time.monotonic()
        match event:
            case hosting.Notice():
                self.send(Note(hosting.printable(event.text)))
            case hosting.Serving():
                self.send(Listening(urlsplit(event.address).port or 0))
            case hosting.Paused():
                self.send(msgspec.structs.replace(self._last, stage="Paused", seconds_left=None))
            case hosting.Posed():
                hosting.save_map(event, self._project.poster)
            case hosting.Working() if event.stage != self._stage or now >= self._due:
                left = self._seconds_left(event, now)
                self._progress(Progress("posing", event.stage, event.progress, left))
            case hosting.Stepped() if now >= self._due or event.progress >= 1:
                count = round(event.figures.get("gaussians", 0)) or None
                self._progress(
                    Progress("training", "Training", event.progress, event.seconds_left, count)
                )

    def _progress(self, progress: Progress) -> None:
        self._last, self._due = progress, time.monotonic() + _SECONDS_A_MESSAGE
        self.send(progress)

    def _seconds_left(self, event: hosting.Working, now: float) -> float | None:
        if event.stage != self._stage or event.progress < self._began[1]:
            self._stage, self._began = event.stage, (now, event.progress)
        spent, gained = now - self._began[0], event.progress - self._began[1]
        return (
            spent * (1 - event.progress) / gained if spent > _SECONDS_TO_JUDGE and gained else None
        )


def train(project: Project, reporter: Reporter) -> Ended:
    # The job of a server that was killed may still be saving.
    with FileLock(project.root / HOME / "training.lock"):
        record, resume = project.record(), hosting.is_run(project.run)
        options = TrainOptions(
            method="dynamic" if record.kind == "moving" else "splat",
            surface=record.kind == "surface",
            time_budget=record.seconds,
        )
        with api.open_viewer(_ANY_PORT, reporter, poster=project.poster) as viewer:
            trained = api.train(
                project.capture(),
                project.run,
                None if resume else options,
                resume=resume,
                checkpoint_seconds=_CHECKPOINT_SECONDS,
                listener=reporter,
                viewer=viewer,
            )
    return Ended(advice=tuple(map(hosting.printable, trained.advice)))


def view(project: Project, reporter: Reporter) -> Ended:
    api.view(project.run, _ANY_PORT, listener=reporter, poster=project.poster)
    return Ended()


def main(task: str, project: Project) -> None:
    reporter = Reporter(project)
    hosting.confine(project.root, project.cache)
    try:
        # A server that was started in the background passes on an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.default_int_handler)
        # Training then saves and returns, and posing raises KeyboardInterrupt.
        hosting.when_input_closes(hosting.interrupt_main_thread)
        ended = {"train": train, "view": view}[task](project, reporter)
    except KeyboardInterrupt:
        ended = Ended()
    except ImpastoError as error:
        ended = Ended(hosting.printable(str(error)))
    except (MemoryError, RuntimeError) as error:
        if not hosting.is_out_of_memory(error):
            raise
        ended = Ended("Out of memory.")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    reporter.send(ended)
