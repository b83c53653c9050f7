"""A process that trains or shows a project, as the server sees it."""

import asyncio
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Literal

import msgspec

from impasto import ImpastoError
from impasto.api.hosting import DETACHED, kill_tree, writing
from impasto.studio.messages import Ended, Listening, Message, Note, Progress
from impasto.studio.projects import Project

_COMMAND = sys.executable, "-P", "-m", "impasto.cli.studio"
_SECONDS_TO_SAVE = 120.0
_LONGEST_LINE = 1 << 24


class Child:
    def __init__(
        self,
        task: Literal["train", "view"],
        project: Project,
        on_note: Callable[[str], None] = lambda text: None,
    ) -> None:
        self.project, self.progress, self._on_note = project, Progress(), on_note
        self.port: int | None = None  # of its viewer
        self._stop = asyncio.Event()
        self.ended = asyncio.create_task(self._run(task))

    @property
    def is_stopping(self) -> bool:
        return self._stop.is_set()

    def stop(self) -> None:
        self._stop.set()

    async def end(self) -> None:
        self.stop()
        await asyncio.shield(self.ended)

    async def _run(self, task: str) -> Ended:
        project, pipe = self.project, asyncio.subprocess.PIPE
        try:
            with writing(project.log):
                project.home.mkdir(exist_ok=True)
                with project.log.open("ab") as log:
                    process = await asyncio.create_subprocess_exec(
                        *(*_COMMAND, task, project.root, project.name),
                        stdin=pipe,
                        stdout=pipe,
                        stderr=log,
                        limit=_LONGEST_LINE,
                        **DETACHED,
                    )
        except ImpastoError as error:
            return Ended(str(error))
        stopping = asyncio.create_task(self._stop_when_asked(process))
        ended = await self._listen(process)
        status = await process.wait()
        stopping.cancel()
        return ended or Ended(None if self.is_stopping else self._crash(status))

    async def _listen(self, process: asyncio.subprocess.Process) -> Ended | None:
        assert process.stdout is not None
        ended = None
        async for line in process.stdout:
            with suppress(msgspec.DecodeError):  # one that was killed may have left half a line
                match message := msgspec.json.Decoder(Message).decode(line):
                    case Progress():
                        self.progress = message
                    case Listening():
                        self.port = message.port
                    case Note():
                        self._on_note(message.text)
                    case Ended():
                        ended = message
        self.port = None
        return ended

    async def _stop_when_asked(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin is not None
        await self._stop.wait()
        process.stdin.close()
        await asyncio.sleep(_SECONDS_TO_SAVE)
        kill_tree(process.pid)

    def _crash(self, status: int) -> str:
        if sys.platform != "win32" and status == -signal.SIGKILL:
            return (
                "The system ended the work, most likely for lack of memory. Close other programs, "
                "and try again."
            )
        return (
            "impasto stopped with a fault of its own. Try again. If it happens twice, report it "
            f"with the file {self.project.log}."
        )
