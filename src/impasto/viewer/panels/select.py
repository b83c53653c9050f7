"""Selects Gaussians, to delete them or to keep only them."""

from dataclasses import replace
from functools import partial

import numpy as np
import viser

from impasto.core.camera import Array, Camera
from impasto.core.errors import ImpastoError
from impasto.core.trim import Box, Cut, Sphere
from impasto.run.viewing.picking import object_at, point_at
from impasto.viewer.clicks import Clicks
from impasto.viewer.coordinates import DISTANCE
from impasto.viewer.handles import YELLOW, Lengths, ShapeHandle
from impasto.viewer.panels.trim import count_of
from impasto.viewer.state import Client, Job, ViewerState, paragraph, set_value

TOOLS = {
    "None": "Choose a tool to select part of the scene.",
    "Box": "Click to place it. Drag its arrows and arcs.",
    "Sphere": "Click to place it, or drag its arrows.",
    "Outline": "Click round a shape. It takes all that is behind it too.",
    "Object": "Click a thing. It takes what is joined to it, within its reach.",
}
MOST_CORNERS = 200


class SelectPanel:
    def __init__(self, server: viser.ViserServer, state: ViewerState) -> None:
        self._scene, self._state, gui = server.scene, state, server.gui
        size = np.full(3, 0.3 * DISTANCE / state.coordinates.scale)
        self._corners: list[Array] = []  # of an outline, just in front of its camera
        self._camera: Camera | None = None
        self._point: Array | None = None  # on an object
        self._line: viser.LineSegmentsHandle | None = None
        with gui.add_folder("Select", order=3.1, expand_by_default=False):
            self._tool = gui.add_dropdown("Tool", list(TOOLS))
            self._size, self._radius = (
                Lengths(gui, state, "Sides", size),
                Lengths(gui, state, "Radius", size[:1] / 2),
            )
            self._reach = Lengths(gui, state, "Reach", 1.3 * size[:1])
            self._status = gui.add_html("")
            self._buttons = [
                gui.add_button(name) for name in ("Delete", "Keep only this", "Start again")
            ]
        box = Box(state.opened.framing.target, state.coordinates.axes, size)
        self._shape = ShapeHandle(server, state, "selection", box, self._update)
        self._clicks = Clicks(server, state, self._click, self._put_away)
        for lengths in (self._size, self._radius, self._reach):
            lengths.field.on_update(state.later(self._update))
        self._tool.on_update(state.later(self._start))
        jobs: list[Job] = [
            partial(self._cut, keep=False),
            partial(self._cut, keep=True),
            self._start,
        ]
        for button, job in zip(self._buttons, jobs, strict=True):
            button.on_click(state.later(job))
        state.on_edit.append(self._describe)
        self._update()

    def _put_away(self) -> None:
        set_value(self._tool, "None")
        self._start()

    def _start(self, client: Client | None = None) -> None:
        self._corners, self._camera, self._point = [], None, None
        self._clicks.listen(self._tool.value != "None")
        self._update()

    def _click(self, client: Client, camera: Camera, x: float, y: float) -> None:
        if self._tool.value == "Outline":
            if self._camera is None or not np.allclose(
                camera.camera_from_world,
                self._camera.camera_from_world,
                atol=1e-3 / self._state.coordinates.scale,
            ):
                self._corners, self._camera = [], camera  # an outline holds for one view alone
            reach = 0.3 * DISTANCE / self._state.coordinates.scale
            corner = camera.eye + reach * camera.rays_through(np.array([[x, y]]))[0]
            self._corners = [*self._corners, corner][:MOST_CORNERS]
        else:
            self._point = point_at(self._state.scene, camera, x, y)
            self._shape.move_to(self._point)
        self._update()

    def _update(self, client: Client | None = None) -> None:
        tool, coordinates = self._tool.value, self._state.coordinates
        for name, own in (("Box", self._size), ("Sphere", self._radius), ("Object", self._reach)):
            own.field.visible = tool == name
        size = self._size.value if tool == "Box" else 2 * self._radius.value
        self._shape.draw(size, visible=tool in ("Box", "Sphere"))
        if self._line is not None:
            self._line.remove()
            self._line = None
        if len(self._corners) > 1:
            corners = coordinates.from_scene(np.array(self._corners))
            segments = np.stack([corners, np.roll(corners, 1, axis=0)], axis=1)
            self._line = self._scene.add_line_segments(
                "/outline", segments, YELLOW, thickness=2, thickness_units="screen"
            )
        self._state.select(self._selection())
        self._describe()

    def _selection(self) -> Cut | None:
        tool, box, (radius,) = (
            self._tool.value,
            self._shape.box(self._size.value),
            self._radius.value,
        )
        if tool == "None":
            return None
        if (gaussians := self._state.scene.gaussians()) is None:
            raise ImpastoError(
                "Each worker has only a part of the scene. Select in `impasto view`."
            )
        if tool in ("Box", "Sphere"):
            return Cut.of_box(box if tool == "Box" else Sphere.of(box.centre, radius))
        if self._camera is not None and len(self._corners) > 2:
            local = (np.array(self._corners) - self._camera.eye) @ self._camera.rotation.T
            return Cut.of("polygon", self._camera.camera_from_world, local[:, :2] / local[:, 2:])
        if self._point is not None:
            return object_at(
                gaussians, self._point, self._reach.value[0], self._state.opened.framing.axes()
            )
        return None

    def _describe(self) -> None:
        count, text = count_of(self._state.selected), TOOLS.get(self._tool.value, "")
        found = "" if self._state.selection is None else f" {count:,} Gaussians are selected."
        if 0 < len(self._corners) < 3:
            found = f" It has {len(self._corners)} of 3 corners or more."
        self._status.content = paragraph(text + found)
        delete, keep, again = self._buttons
        delete.disabled = keep.disabled = count == 0
        again.visible = bool(self._corners) or (self._tool.value == "Object" and count > 0)

    def _cut(self, client: Client, keep: bool) -> None:
        state, cut = self._state, self._state.selection
        if cut is None or count_of(state.selected) == 0:
            return
        if not keep and count_of(state.selected) == count_of(state.scene):
            raise ImpastoError("That would delete the whole scene. Select less.")
        if keep:
            self._put_away()
        elif self._tool.value in ("Outline", "Object"):
            self._start()
        state.edit(cuts=(*state.opened.edits.cuts, replace(cut, keep=keep)))
