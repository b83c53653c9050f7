"""The crop box and floater removal. A run keeps them, for `export` and `render`."""

from itertools import combinations, product

import numpy as np
import viser

from impasto.core.trim import Box, Trim
from impasto.train.distributed.viewing import is_spread
from impasto.viewer.coordinates import DISTANCE
from impasto.viewer.state import Client, ViewerState

MOST_FLOATERS = 500
_FLOATERS_HINT = "Remove clusters of up to this many Gaussians or voxels that touch nothing"
_SPREAD_HINT = "Not until training ends: each worker has only a part of the scene"
_CORNERS = np.array(list(product((-0.5, 0.5), repeat=3)))
_EDGES = np.array([pair for pair in combinations(_CORNERS, 2) if (pair[0] != pair[1]).sum() == 1])


class TrimPanel:
    def __init__(self, server: viser.ViserServer, state: ViewerState) -> None:
        self._state, coordinates, trim, gui = state, state.coordinates, state.trim, server.gui
        usual = np.full(3, 0.8 * DISTANCE / coordinates.scale)
        box = trim.crop or Box(state.opened.framing.target, coordinates.axes, usual)
        with gui.add_folder("Trim", order=3, expand_by_default=bool(trim)):
            self._cropping = gui.add_checkbox("Crop", trim.crop is not None)
            self._size = gui.add_vector3(
                "Size", (coordinates.scale * box.size).round(6), min=(0.01,) * 3, step=0.05
            )
            self._handles = gui.add_checkbox("Show box", True, hint="Drag its arrows and arcs")
            most = max(MOST_FLOATERS, trim.floaters)
            self._floaters = gui.add_slider("Floaters", 0, most, 1, trim.floaters)
        self._gizmo = server.scene.add_transform_controls(
            "/crop",
            scale=0.15 * DISTANCE,
            disable_sliders=True,
            depth_test=False,
            wxyz=coordinates.wxyz_of(box.axes),
            position=coordinates.from_scene(box.centre),
        )
        self._outline = server.scene.add_line_segments(
            "/crop/outline", _EDGES, (255, 220, 60), thickness=2, thickness_units="screen"
        )
        for handle in (self._cropping, self._size, self._floaters):
            handle.on_update(state.later(self._apply))
        self._gizmo.on_update(state.later(self._apply))
        self._handles.on_update(state.later(lambda client: self._draw()))
        self.offer_floaters()
        self._draw()

    def offer_floaters(self) -> None:
        """If the scene, as it is now, can find them."""
        self._floaters.disabled = spread = is_spread(self._state.scene)
        self._floaters.hint = _SPREAD_HINT if spread else _FLOATERS_HINT

    def _draw(self) -> None:
        self._size.visible = self._handles.visible = self._cropping.value
        self._gizmo.visible = self._cropping.value and self._handles.value
        self._outline.points = (_EDGES * self._size.value).astype(np.float32)

    def _apply(self, client: Client) -> None:
        coordinates, gizmo, run = self._state.coordinates, self._gizmo, self._state.opened.run
        size = np.array(self._size.value) / coordinates.scale
        box = Box(coordinates.to_scene(gizmo.position), coordinates.axes_of(gizmo.wxyz), size)
        trim = Trim(box if self._cropping.value else None, int(self._floaters.value))
        self._draw()
        self._state.set_trim(trim)
        if run is not None:
            run.save_trim(trim)
