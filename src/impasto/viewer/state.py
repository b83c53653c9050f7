"""What all clients share: the scene as it is trimmed, and the queue of things to do."""

import html
import threading
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import viser

from impasto.core.edits import Edits
from impasto.core.errors import ImpastoError
from impasto.core.files.naming import printable
from impasto.core.protocols import Scene
from impasto.core.system.throttle import Throttle
from impasto.core.trim import Cut, Trim
from impasto.export.pictures import Step
from impasto.run.viewing.opened import OpenedScene
from impasto.run.viewing.reframing import reframed
from impasto.train.events import Listener, Notice
from impasto.viewer.coordinates import ViewerCoordinates
from impasto.viewer.drafts import DraftStore

_LEAST_AGE = 0.5  # seconds before a training scene is taken again
_MOST_SHARE = 0.05  # of the time, on trimming it

Client = viser.ClientHandle
Job = Callable[[Client], None]


class ViewerState:
    def __init__(self, opened: OpenedScene, listener: Listener) -> None:
        self.opened, self.coordinates, self._listener = (
            opened,
            ViewerCoordinates(opened.framing),
            listener,
        )
        self.trim = opened.saved_trim()
        self.drafts = DraftStore(opened.run)
        self.selection: Cut | None = None
        self.selected: Scene | None = None  # what that holds of the scene
        self.handles: set[str] = set()  # the names of whatever the browser is drawing on top
        self.release_clicks: Callable[[], None] | None = None  # of the panel that has them
        self.on_edit: list[Callable[[], None]] = []
        self._history, self._place, self._stored = [opened.edits], 0, opened.edits
        self.answer: Scene | None = None  # to a search; it is shown in place of the opened scene
        self.highlight = ""
        self.trim_number = 0  # these two count changes
        self.scene_number = 0
        self.woken = threading.Event()
        self._jobs: OrderedDict[tuple[Job, int], Client] = OrderedDict()
        self._failures: set[str] = set()
        self._throttle = Throttle(_LEAST_AGE, _MOST_SHARE)
        self.scene = opened.scene().trimmed(self.trim)

    def refresh(self) -> None:
        """Take the scene as it is now."""
        with self._throttle.working(), self.attempting(None):
            self.scene = (self.answer or self.opened.scene()).trimmed(self.trim)
            self._select()
            self.scene_number += 1

    def refresh_if_due(self) -> None:
        if self._throttle.is_due:
            self.refresh()

    def reframed(self) -> OpenedScene:
        """With a first view of what the trim has left."""
        return reframed(self.opened, self.scene, self.trim.crop) if self.trim else self.opened

    def set_trim(self, trim: Trim) -> None:
        self.trim, self.trim_number = trim, self.trim_number + 1
        self.refresh()

    def edit(self, **changes: Any) -> None:
        edits = replace(self.opened.edits, **changes)
        self._use(edits, [*self._history[: self._place + 1], edits], self._place + 1)

    def can_step(self, steps: int) -> bool:
        return 0 <= self._place + steps < len(self._history)

    def step(self, steps: int) -> None:
        """Back through the edits to undo them, or forwards to redo them."""
        if self.can_step(steps):
            self._use(self._history[self._place + steps], self._history, self._place + steps)

    def _use(self, edits: Edits, history: list[Edits], place: int) -> None:
        """They hold for this viewer and its downloads even if the run cannot be written."""
        run = self.opened.run
        if run is not None and (stored := run.load_edits()) != self._stored:
            self._stored = stored
            self._show(stored, [stored], 0)
            raise ImpastoError("Another viewer has edited this run, as you now see. Try again.")
        self._show(edits, history, place)
        if run is not None:
            run.save_edits(edits)
            self._stored = edits

    def _show(self, edits: Edits, history: list[Edits], place: int) -> None:
        self._history, self._place, self.opened = history, place, self.opened.with_edits(edits)
        if edits.cuts != self.trim.cuts:
            self.set_trim(replace(self.trim, cuts=edits.cuts))
        for listener in self.on_edit:
            listener()

    def select(self, selection: Cut | None) -> None:
        self.selection, self.trim_number = selection, self.trim_number + 1
        self._select()

    def _select(self) -> None:
        cut = self.selection
        self.selected = (
            None if cut is None else self.scene.trimmed(Trim(cuts=(replace(cut, keep=True),)))
        )

    @property
    def unit(self) -> Step:
        """What the user reads for a length of one in the scene."""
        return Step.of(1, self.opened)

    def set_answer(self, answer: Scene | None, highlight: str) -> None:
        self.answer, self.highlight = answer, highlight
        self.set_trim(self.trim)

    def later(self, job: Job) -> Callable[[Any], Coroutine[Any, Any, None]]:
        """A callback for viser that leaves the work to the scene's own thread, between steps.

        A job that is asked for again before it has run, as by a dragged slider, runs once.
        """

        async def callback(event: Any) -> None:  # a plain function would get a thread of its own
            client = event if isinstance(event, Client) else event.client
            if client is not None:
                self._jobs[job, client.client_id] = client
                self.woken.set()

        return callback

    @property
    def has_jobs(self) -> bool:
        return bool(self._jobs)

    def do_jobs(self) -> None:
        for _ in range(len(self._jobs)):
            (job, _), client = self._jobs.popitem(last=False)
            with self.attempting(client):
                job(client)

    @contextmanager
    def attempting(self, client: Client | None) -> Iterator[None]:
        """Whatever a browser asks for, and however that fails, training must go on."""
        try:
            yield
        except ImpastoError as error:
            tell(client, str(error), failed=True)
        except Exception as error:
            if (text := f"The viewer failed: {error!r:.300}") not in self._failures:
                self._failures.add(text)
                self._listener(Notice(text))
                tell(client, text, failed=True)


def tell(client: Client | None, text: str, *, failed: bool = False, title: str = "Done") -> None:
    """The browser shows this as plain text."""
    title, colour = ("That did not work", (200, 60, 50)) if failed else (title, None)
    if client is not None:
        client.add_notification(title, printable(text), auto_close_seconds=12, color=colour)


def paragraph(text: str) -> str:
    return f'<p style="margin: 0 0.8em 0.5em; font-size: 0.85em">{html.escape(text)}</p>'


def set_value(handle: Any, value: object) -> None:
    """viser declares this setter in a way that mypy takes for read-only."""
    handle.value = value
