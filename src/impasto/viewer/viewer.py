"""Serves frames to every client in turn: between training's steps, or with nothing else to do."""

import gc
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from impasto.core.files.naming import printable
from impasto.core.framing import FIELD_OF_VIEW
from impasto.core.options import ServerOptions
from impasto.core.protocols import Scene
from impasto.core.system.access import free_port
from impasto.nerf.scene import FieldScene
from impasto.run.folder import Run
from impasto.run.viewing.opened import OpenedScene
from impasto.run.viewing.search import is_embedded
from impasto.train.events import Listener, Notice, Paused, Serving, Stepped
from impasto.train.interrupt import stop_on_signal
from impasto.viewer.pacing import FRAME_SECONDS, FrameBudget
from impasto.viewer.panels.history import HistoryPanel
from impasto.viewer.panels.measure import MeasurePanel
from impasto.viewer.panels.path import PathPanel
from impasto.viewer.panels.save import SavePanel
from impasto.viewer.panels.search import SearchPanel
from impasto.viewer.panels.select import SelectPanel
from impasto.viewer.panels.training import TrainingPanel
from impasto.viewer.panels.trim import TrimPanel
from impasto.viewer.poster import Poster
from impasto.viewer.server import Server
from impasto.viewer.session import Session
from impasto.viewer.state import Client, ViewerState

_BUSY_WAIT, _IDLE_WAIT = 0.01, 0.25  # seconds; anything that a browser sends ends the wait
_OCHRE = 176, 112, 24
_LAST_WORDS = 0.3  # seconds for messages to leave before the server closes


class Viewer:
    """Only the thread that calls these methods reads the scene, so it is never seen mid-step."""

    def __init__(
        self, options: ServerOptions, listener: Listener, poster: Path | None = None
    ) -> None:
        free_port(options)  # so that a bad address is refused before anything slow
        self._options, self._listener = options, listener
        self._poster = Poster(poster)
        self._server: Server | None = None
        self._sessions: dict[int, Session] = {}  # the one that has waited longest comes first
        self._training: TrainingPanel | None = None

    @property
    def stopped_training(self) -> bool:
        return self._training is not None and self._training.stopped

    def show(self, opened: OpenedScene, *, searchable: bool = True) -> None:
        assert self._server is None, "a viewer shows one scene"
        self._state = state = ViewerState(opened, self._listener)
        self._server = server = Server(self._options, f"{printable(opened.name)} · impasto")
        server.gui.configure_theme(
            dark_mode=True, brand_color=_OCHRE, show_logo=False, show_share_button=False
        )
        server.gui.set_panel_label(printable(opened.name))
        server.initial_camera.position = state.coordinates.from_scene(opened.framing.eye)
        server.initial_camera.look_at, server.initial_camera.fov = (0, 0, 0), FIELD_OF_VIEW
        self._trim = TrimPanel(server, state)
        if not isinstance(state.scene, FieldScene):
            SelectPanel(server, state)
        MeasurePanel(server, state)
        HistoryPanel(server.gui, state)
        if is_embedded(opened) and searchable:
            SearchPanel(server, state)
        SavePanel(server.gui, state, self._sessions)
        self._paths = PathPanel(server, state, self._sessions)
        server.on_client_connect(state.later(self._admit))
        server.on_client_disconnect(state.later(self._forget))
        if self._options.port not in (0, server.get_port()):
            self._listener(Notice(f"Port {self._options.port} is busy, so the viewer has another."))
        if server.access.secret:
            self._listener(
                Notice(
                    f"The viewer listens on {self._options.host}, so its address ends in a secret. "
                    "Whoever has that can download the scene, trim it and stop its training. From "
                    "another machine, use this one's name or IP address with the same port and "
                    "secret. Nothing is encrypted: on a network that you do not trust, leave out "
                    "--host and use an SSH tunnel."
                )
            )
        self._poster.update(state)
        for note in opened.notes:
            self._listener(Notice(note))
        self._listener(Serving(server.address))

    def serve(self, stop: threading.Event | None = None) -> None:
        """Until `stop` is set, or Ctrl-C on the main thread."""
        stop = stop or threading.Event()
        if self._server is not None:
            with stop_on_signal(stop):
                self._serve_while(lambda: not stop.is_set())

    def close(self) -> None:
        if self._server is not None:
            if self._sessions:
                time.sleep(_LAST_WORDS)
            self._server.stop()
            self._sessions.clear()

    def training_begins(
        self,
        run: Run,
        scene: Callable[[], Scene],
        history: Sequence[Mapping[str, float]],
        stop: threading.Event,
    ) -> None:
        self.show(OpenedScene.of_run(run, scene), searchable=False)
        assert self._server is not None
        self._training = TrainingPanel(self._server.gui, self._state, history, stop)
        self._stop, self._budget, self._left = stop, FrameBudget(), time.monotonic()
        self._last_step: Stepped | None = None

    def between_steps(self, event: Stepped) -> float:
        state, training, self._last_step = self._state, self._training, event
        assert training is not None
        self._budget.accrue(time.monotonic() - self._left)
        self._poster.update(state, training=True)
        jobs = 0.0  # what a user asks for, such as a download, is a pause too
        if self._sessions or state.has_jobs:
            training.update(event)
            if state.has_jobs:
                began = time.monotonic()
                state.do_jobs()
                jobs = time.monotonic() - began
            busy = True
            while busy and self._budget.seconds > 0:
                began = time.monotonic()
                state.refresh_if_due()
                busy = self._draw_next()
                self._budget.seconds -= time.monotonic() - began
        paused = self._left = time.monotonic()
        if training.paused:
            self._listener(Paused())
            state.refresh()
            self._serve_while(lambda: training.paused and not self._stop.is_set())
            self._left = time.monotonic()
        return jobs + self._left - paused

    def training_ends(self, finished: bool) -> None:
        assert self._training is not None
        self._state.refresh()
        self._poster.update(self._state, last=True)
        self._trim.offer_floaters()
        self._training.finish(finished, self._last_step)

    def _serve_while(self, wanted: Callable[[], bool]) -> None:
        state = self._state
        while wanted():
            state.woken.clear()
            state.do_jobs()
            self._poster.update(state)
            if not self._draw_next() and wanted():
                moving = any(session.is_moving for session in self._sessions.values())
                state.woken.wait(_BUSY_WAIT if moving else _IDLE_WAIT)

    def _draw_next(self) -> bool:
        self._paths.tick()
        moving = sum(session.is_moving for session in self._sessions.values())
        drew = False
        for number, session in list(self._sessions.items()):
            with self._state.attempting(session.client):
                drew = session.draw(FRAME_SECONDS / max(1, moving))
            if drew:
                self._sessions[number] = self._sessions.pop(number)
                break
        return drew

    def _admit(self, client: Client) -> None:
        self._sessions[client.client_id] = Session(client, self._state)

    def _forget(self, client: Client) -> None:
        self._sessions.pop(client.client_id, None)
        if not self._sessions:
            gc.collect()  # viser's handles form cycles, and training seldom triggers a full pass
