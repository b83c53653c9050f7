"""Training's progress and curves, and the buttons that pause and stop it."""

import threading
import time
from collections.abc import Mapping, Sequence

import numpy as np
import viser

from impasto.train.events import Stepped, describe_step
from impasto.viewer.state import Client, ViewerState, paragraph, set_value

_CURVES = {"loss": ("Loss", "#f08c28"), "psnr": ("Training PSNR", "#4696ff")}
_MOST_POINTS = 200
_SECONDS_AN_UPDATE, _DOUBLE_CLICK = 1.0, 0.5


class TrainingPanel:
    def __init__(
        self,
        gui: viser.GuiApi,
        state: ViewerState,
        history: Sequence[Mapping[str, float]],
        stop: threading.Event,
    ) -> None:
        self.paused, self._paused_at = False, 0.0
        self.stopped = False  # by the button
        self._history, self._stop, self._due = history, stop, 0.0
        self._last: Stepped | None = None
        with gui.add_folder("Training", order=0):
            self._bar = gui.add_progress_bar(0)
            self._status = gui.add_html("")
            self._pause, self._resume = (
                gui.add_button("Pause"),
                gui.add_button("Resume", visible=False),
            )
            self._end = gui.add_button("Stop and save", color="red")
            self._plots = {
                name: gui.add_uplot(
                    (np.arange(2.0), np.full(2, np.nan)),
                    ({"label": "Progress"}, {"label": label, "stroke": colour, "width": 1.5}),
                    title=label,
                    # Fixed, as a page that opens late keeps the axis that the plot began with.
                    scales={"x": {"time": False, "range": (0, 1)}},
                    legend={"show": False},
                    height=120,
                )
                for name, (label, colour) in _CURVES.items()
            }
        self._pause.on_click(state.later(lambda client: self._set_paused(True)))
        self._resume.on_click(state.later(lambda client: self._set_paused(False)))
        self._end.on_click(state.later(self._stop_training))

    def update(self, event: Stepped) -> None:
        self._last = event
        if time.monotonic() >= self._due:
            self._draw("Paused" if self.paused else "")

    def finish(self, finished: bool, event: Stepped | None) -> None:
        self._last = event
        self._pause.visible = self._resume.visible = self._end.visible = False
        self._draw("Finished and saved" if finished else "Stopped and saved")

    def _set_paused(self, paused: bool) -> None:
        # Resume appears where Pause was, so the second of a double click would land on it.
        if not paused and time.monotonic() < self._paused_at + _DOUBLE_CLICK:
            return
        self.paused, self._paused_at = paused, time.monotonic()
        self._pause.visible, self._resume.visible = not paused, paused
        self._draw("Paused" if paused else "")

    def _stop_training(self, client: Client) -> None:
        self.stopped = True
        self._stop.set()

    def _draw(self, state: str) -> None:
        self._due = time.monotonic() + _SECONDS_AN_UPDATE
        parts = [state] if state else []
        if self._last is not None:
            set_value(self._bar, 100 * min(1.0, self._last.progress))
            parts += describe_step(self._last)
        self._status.content = paragraph(" · ".join(parts))
        if len(self._history) > 1:
            each = 1 + len(self._history) // _MOST_POINTS
            lines = self._history[(len(self._history) - 1) % each :: each]
            for name, plot in self._plots.items():
                columns = ([line.get(key, np.nan) for line in lines] for key in ("progress", name))
                plot.data = tuple(np.array(column, float) for column in columns)
