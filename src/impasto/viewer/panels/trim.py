"""The crop box and floater removal. A run keeps them, for `export` and `render`."""

from dataclasses import replace

import numpy as np
import viser

from impasto.core.protocols import Scene
from impasto.core.trim import Box
from impasto.train.distributed.viewing import is_spread
from impasto.viewer.coordinates import DISTANCE
from impasto.viewer.handles import Lengths, ShapeHandle
from impasto.viewer.state import Client, ViewerState, paragraph

MOST_FLOATERS = 500
_FLOATERS_HINT = "Remove clusters of up to this many Gaussians or voxels that touch nothing"
_SPREAD_HINT = "Not until training ends: each worker has only a part of the scene"


class TrimPanel:
    def __init__(self, server: viser.ViserServer, state: ViewerState) -> None:
        self._state, coordinates, trim, gui = state, state.coordinates, state.trim, server.gui
        usual = np.full(3, 0.8 * DISTANCE / coordinates.scale)
        box = trim.crop or state.drafts.now.box
        box = box or Box(state.opened.framing.target, coordinates.axes, usual)
        expanded = trim.crop is not None or trim.floaters > 0
        with gui.add_folder("Trim", order=3, expand_by_default=expanded):
            self._cropping = gui.add_checkbox("Crop", trim.crop is not None)
            self._size = Lengths(gui, state, "Size", box.size)
            self._handles = gui.add_checkbox("Show box", True, hint="Drag its arrows and arcs")
            most = max(MOST_FLOATERS, trim.floaters)
            self._floaters = gui.add_slider("Floaters", 0, most, 1, trim.floaters)
            self._removed = gui.add_html("")
        self._box = ShapeHandle(server, state, "crop", box, self._apply)
        for handle in (self._cropping, self._size.field, self._floaters):
            handle.on_update(state.later(self._apply))
        self._handles.on_update(state.later(lambda client: self._draw()))
        self.offer_floaters()
        self._draw()

    def offer_floaters(self) -> None:
        """If the scene, as it is now, can find them."""
        self._floaters.disabled = spread = is_spread(self._state.scene)
        self._floaters.hint = _SPREAD_HINT if spread else _FLOATERS_HINT

    def _draw(self) -> None:
        state, cropping = self._state, self._cropping.value
        self._size.field.visible = self._handles.visible = cropping
        self._box.draw(self._size.value, visible=cropping and self._handles.value)
        self._removed.visible = state.trim.floaters > 0 and state.scene.gaussians() is not None
        if self._removed.visible:
            before = count_of(state.opened.scene().trimmed(replace(state.trim, floaters=0)))
            removed = before - count_of(state.scene)
            self._removed.content = paragraph(f"Floaters removes {removed:,} Gaussians.")

    def _apply(self, client: Client) -> None:
        state, box = self._state, self._box.box(self._size.value)
        crop = box if self._cropping.value else None
        state.set_trim(replace(state.trim, crop=crop, floaters=int(self._floaters.value)))
        self._draw()
        if state.opened.run is not None:
            state.opened.run.save_trim(state.trim)
        state.drafts.change(box=box)


def count_of(scene: Scene | None) -> int:
    gaussians = None if scene is None else scene.gaussians()
    return 0 if gaussians is None else len(gaussians.means)
