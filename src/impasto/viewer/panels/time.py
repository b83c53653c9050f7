"""Which moment of a moving scene one client sees."""

import time

from impasto.core.camera import Camera
from impasto.core.timing import fraction_of, moves, playing_seconds, time_at
from impasto.run.viewing.filmed_route import FilmedRoute
from impasto.viewer.state import Client, ViewerState, set_value

SPEEDS = {"0.1×": 0.1, "0.25×": 0.25, "0.5×": 0.5, "1×": 1.0, "2×": 2.0, "4×": 4.0}
_STEPS = 1000  # of the slider
_SLIDER_SECONDS = 0.1  # between updates of it while playing


class TimePanel:
    def __init__(self, client: Client, state: ViewerState) -> None:
        gui, (first, last) = client.gui, state.scene.time_range
        self._range, self._share = (first, last), 0.0
        self._ticked: float | None = None  # when the clock last moved, if it is playing
        self._shown, self._slider_due = first, 0.0
        self._filmed = FilmedRoute.of(state.opened)
        if not moves(self._range):
            return
        with gui.add_folder("Time", order=0.5):
            self._slider = gui.add_slider("Moment", first, last, (last - first) / _STEPS, first)
            self._play, self._loop = gui.add_checkbox("Play", False), gui.add_checkbox("Loop", True)
            self._speed = gui.add_dropdown("Speed", list(SPEEDS), initial_value="1×")
            hint = "One camera filmed this, so it looks right only from near where that was"
            self._free = gui.add_checkbox(
                "Free camera", False, visible=bool(self._filmed), hint=hint
            )
        self._slider.on_update(wake := state.later(lambda client: None))
        self._play.on_update(wake)

    @property
    def is_playing(self) -> bool:
        return moves(self._range) and self._play.value

    def holding(self, camera: Camera) -> Camera:
        return camera if self._filmed is None or self._free.value else self._filmed.holding(camera)

    def stop_at(self, moment: float) -> None:
        if moves(self._range):
            self._share = fraction_of(self._range, moment)
            set_value(self._play, False)

    def now(self) -> float:
        """In the capture's units. It follows the wall clock, so slow frames are skipped."""
        if not moves(self._range):
            return self._range[0]
        clock, dragged = time.monotonic(), self._slider.value
        if dragged != self._shown and self._range[0] <= dragged <= self._range[1]:
            self._shown, self._share = dragged, fraction_of(self._range, dragged)
        if self.is_playing:
            self._advance(clock)
        self._ticked = clock if self.is_playing else None
        moment = time_at(self._range, self._share)
        behind = abs(self._share - fraction_of(self._range, self._shown)) > 1e-9
        if behind and (clock >= self._slider_due or not self.is_playing):
            self._shown = min(max(moment, self._range[0]), self._range[1])
            self._slider_due = clock + _SLIDER_SECONDS
            set_value(self._slider, self._shown)
        return moment

    def _advance(self, clock: float) -> None:
        if self._ticked is None:
            self._share %= 1  # pressing Play at the end starts again
            return
        speed = SPEEDS.get(self._speed.value, 1.0)
        self._share += speed * (clock - self._ticked) / playing_seconds(self._range)
        if self._share >= 1 and not self._loop.value:
            self._share = 1.0
            set_value(self._play, False)
        else:
            self._share %= 1
