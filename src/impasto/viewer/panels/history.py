"""The first view, and undoing any edit."""

import viser

from impasto.core.world_frame import as_vector
from impasto.run.viewing.layout import middle_depth
from impasto.viewer.state import Client, ViewerState, tell


class HistoryPanel:
    def __init__(self, gui: viser.GuiApi, state: ViewerState) -> None:
        self._state = state
        first = gui.add_button("Set first view", order=3.3, hint="The viewer and exports open here")
        self._undo, self._redo = (
            gui.add_button("Undo", order=3.4),
            gui.add_button("Redo", order=3.5),
        )
        first.on_click(state.later(self._set_first_view))
        self._undo.on_click(state.later(lambda client: state.step(-1)))
        self._redo.on_click(state.later(lambda client: state.step(1)))
        state.on_edit.append(self._draw)
        self._draw()

    def _set_first_view(self, client: Client) -> None:
        state = self._state
        if (camera := state.coordinates.camera_of(client)) is not None:
            depth = middle_depth(state.scene, camera) or state.opened.photo_distance
            target = camera.eye + depth * camera.rotation[2]
            state.edit(first_view=(as_vector(camera.eye), as_vector(target)))
            tell(client, "The scene now opens on this view.")

    def _draw(self) -> None:
        self._undo.visible = self._redo.visible = self._state.can_step(-1) or self._state.can_step(
            1
        )
        self._undo.disabled, self._redo.disabled = (not self._state.can_step(n) for n in (-1, 1))
