"""How one client wants the scene drawn."""

from typing import Any

from impasto.core.protocols import VELOCITY, RenderOptions
from impasto.core.timing import moves
from impasto.viewer.pictures import MODES, MOVING_MODE
from impasto.viewer.state import Client, ViewerState


class DisplayPanel:
    def __init__(self, client: Client, state: ViewerState) -> None:
        gui, scene = client.gui, state.scene
        red, green, blue = (round(255 * level) for level in state.opened.background)
        with gui.add_folder("Display", order=1):
            self._mode = gui.add_dropdown(
                "Show", [mode for mode in MODES if mode != MOVING_MODE or moves(scene.time_range)]
            )
            self._sliders = {
                control.name: gui.add_slider(
                    control.label, control.low, control.high, control.step, control.default
                )
                for control in scene.controls()
                if control.low < control.high
            }
            self._background = gui.add_rgb("Background", (red, green, blue))
            self._in_browser = gui.add_checkbox(
                "Draw in browser",
                False,
                visible=not moves(scene.time_range) and scene.gaussians() is not None,
                hint="On this browser's own GPU, with no view-dependent colour",
            )
            self.home = gui.add_button("Reset view")
        handles: list[Any] = [self._mode, self._background, self._in_browser]
        for handle in (*handles, *self._sliders.values()):
            handle.on_update(state.later(lambda client: None))  # which wakes the viewer

    @property
    def mode(self) -> str:
        return self._mode.value

    @property
    def in_browser(self) -> bool:
        return self._in_browser.visible and self._in_browser.value and self.mode == "Colour"

    @property
    def options(self) -> RenderOptions:
        red, green, blue = (level / 255 for level in self._background.value)
        controls = {name: min(max(s.min, s.value), s.max) for name, s in self._sliders.items()}
        layers = (VELOCITY,) if self.mode == MOVING_MODE else ()
        return RenderOptions((red, green, blue), controls, layers)
