"""The queue of training jobs. One runs at a time, since each uses every core."""

import asyncio
import time
from functools import partial

from impasto import ImpastoError
from impasto.studio.children import Child
from impasto.studio.messages import Ended
from impasto.studio.projects import Project
from impasto.studio.viewers import Viewers


class Jobs:
    """The records hold the queue too, so it outlives the server."""

    def __init__(self, projects: list[Project], viewers: Viewers) -> None:
        queued = {project: at for project in projects if (at := project.record().queued)}
        self.waiting, self._viewers = sorted(queued, key=queued.__getitem__), viewers
        self.unsaved: dict[Project, str] = {}  # errors that a full disk kept out of the records
        self._running: Child | None = None
        self._closing = False
        self._advance()

    def child_of(self, project: Project) -> Child | None:
        return self._running if self._running and self._running.project == project else None

    def add(self, project: Project) -> None:
        if project not in self.waiting and self.child_of(project) is None:
            project.change(queued=time.time(), error=None, uploading=False)
            self.unsaved.pop(project, None)
            self.waiting.append(project)
            self._advance()

    def stop(self, project: Project) -> None:
        """Training saves first, and can be continued."""
        if child := self.child_of(project):
            child.stop()
        elif project in self.waiting:
            self.waiting.remove(project)
        else:
            return
        self._record(project, queued=None)

    async def close(self) -> None:
        """What is queued or running stays so in its record."""
        self._closing = True
        if self._running is not None:
            await self._running.end()

    def _advance(self) -> None:
        if self._running is None and self.waiting and not self._closing:
            self._viewers.close(project := self.waiting.pop(0))
            self._running = Child("train", project, partial(self._note, project))
            self._running.ended.add_done_callback(self._finish)

    def _note(self, project: Project, text: str) -> None:
        """At once, since a run that is resumed does not say it again."""
        self._record(project, notes=tuple(dict.fromkeys([*project.record().notes, text])))

    def _finish(self, task: asyncio.Task[Ended]) -> None:
        child, ended, self._running = self._running, task.result(), None
        assert child is not None
        record = child.project.record()
        self._record(
            child.project,
            queued=record.queued if self._closing else None,
            error=None if child.is_stopping and self._closing else ended.error,
            advice=ended.advice or record.advice,
        )
        self._advance()

    def _record(self, project: Project, **changes: object) -> None:
        try:
            project.change(**changes)
        except ImpastoError as error:
            self.unsaved[project] = str(changes.get("error") or error)
