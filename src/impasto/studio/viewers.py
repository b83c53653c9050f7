"""A viewer for each project that is open in a tab. It ends soon after the last one leaves."""

import asyncio
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from impasto.studio.children import Child
from impasto.studio.projects import Project

_IDLE_SECONDS = 300.0  # time to look at another project, and come back to Undo
_MOST_IDLE = 1  # each holds its scene in memory


class Viewers:
    def __init__(self) -> None:
        self._children: dict[Project, Child] = {}  # the one that was opened last comes last
        self._tabs: Counter[Project] = Counter()
        self._timers: dict[Project, asyncio.TimerHandle] = {}
        self._closing: set[Child] = set()

    def child_of(self, project: Project) -> Child | None:
        return self._children.get(project)

    def open(self, project: Project) -> None:
        child = self._children.pop(project, None)
        for idle in [other for other in self._children if not self._tabs[other]][:-_MOST_IDLE]:
            self.close(idle)
        self._children[project] = (
            Child("view", project) if child is None or child.ended.done() else child
        )
        self._close_when_idle(project)

    @contextmanager
    def watched(self, project: Project) -> Iterator[None]:
        self._tabs[project] += 1
        try:
            yield
        finally:
            self._tabs[project] -= 1
            self._close_when_idle(project)

    def close(self, project: Project) -> None:
        if child := self._children.pop(project, None):
            child.stop()
            self._closing.add(child)
            child.ended.add_done_callback(lambda _: self._closing.discard(child))

    async def end(self, project: Project | None = None) -> None:
        """Close that one's, or all, and wait until they have gone."""
        for own in [project] if project else [*self._children]:
            self.close(own)
        await asyncio.gather(*(child.end() for child in self._closing))

    def _close_when_idle(self, project: Project) -> None:
        def close_unless_watched() -> None:
            if not self._tabs[project]:
                self.close(project)

        if timer := self._timers.get(project):
            timer.cancel()
        loop = asyncio.get_running_loop()
        self._timers[project] = loop.call_later(_IDLE_SECONDS, close_unless_watched)
