"""Marks on the surface, and the lengths, scale, level and origin that they give."""

import numpy as np
import viser

from impasto.core.camera import Array, Camera
from impasto.core.errors import ImpastoError
from impasto.core.framing import unit
from impasto.core.world_frame import as_vector
from impasto.export.pictures import Step
from impasto.run.viewing.picking import point_at
from impasto.viewer.clicks import Clicks
from impasto.viewer.coordinates import DISTANCE
from impasto.viewer.handles import YELLOW
from impasto.viewer.state import Client, ViewerState, paragraph, set_value, tell

_LEAST_SINE = 0.1  # of the thinnest angle of three marks that give a plane


class MeasurePanel:
    def __init__(self, server: viser.ViserServer, state: ViewerState) -> None:
        self._scene, self._state, gui = server.scene, state, server.gui
        self._marks: list[Array] = []  # the last three
        self._root = server.scene.add_frame("/marks", show_axes=False)
        with gui.add_folder("Measure", order=3.2, expand_by_default=False):
            self._marking = gui.add_checkbox("Click to mark", False)
            self._status = gui.add_html("")
            self._length = gui.add_number("True length (m)", 1.0, min=0.0, step=0.001)
            self._buttons = [  # each needs one more mark than the one before
                gui.add_button("Set origin", hint="Exports have it at the last mark"),
                gui.add_button("Set scale", hint="The last two marks are that far apart"),
                gui.add_button("Level the ground", hint="Through the last three marks"),
            ]
        self._clicks = Clicks(server, state, self._mark, self._put_away)
        self._marking.on_update(state.later(self._start))
        for button, job in zip(
            self._buttons, (self._centre, self._scale, self._level), strict=True
        ):
            button.on_click(state.later(job))
        state.on_edit.append(self._draw)
        self._draw()

    def _put_away(self) -> None:
        set_value(self._marking, False)
        self._start()

    def _start(self, client: Client | None = None) -> None:
        self._marks = []
        self._clicks.listen(self._marking.value)
        self._draw()

    def _mark(self, client: Client, camera: Camera, x: float, y: float) -> None:
        self._marks = [*self._marks[-2:], point_at(self._state.scene, camera, x, y)]
        self._draw()

    def _last(self, count: int) -> Array:
        if len(self._marks) < count:
            raise ImpastoError(
                f"That needs {count} marks. Tick Click to mark, and click the scene."
            )
        return np.array(self._marks[-count:])

    def _centre(self, client: Client) -> None:
        self._state.edit(origin=as_vector(self._last(1)[0]))
        tell(client, "Exports now have their origin at that mark.")

    def _scale(self, client: Client) -> None:
        apart = float(np.linalg.norm(np.subtract(*self._last(2))))
        if not (apart > 0 and 1e-9 < self._length.value / apart < 1e9):
            raise ImpastoError("Mark two different points, and give a true length above zero.")
        self._state.edit(metres=self._length.value / apart)
        tell(client, "Lengths and exports are now in metres.")

    def _level(self, client: Client) -> None:
        a, b, c = marks = self._last(3)
        normal, sides = (
            np.cross(b - a, c - a),
            np.sort(np.linalg.norm(marks - marks[[1, 2, 0]], axis=1)),
        )
        if not np.linalg.norm(normal) > _LEAST_SINE * sides[1] * sides[2]:
            raise ImpastoError(
                "Those marks are nearly in a line. Mark a wide triangle on the ground."
            )
        # The ground is seen from above.
        camera = self._state.coordinates.camera_of(client)
        above = self._state.opened.framing.up if camera is None else camera.eye - a
        self._state.edit(up=as_vector(unit(normal if normal @ above >= 0 else -normal)))
        tell(client, "The view and exports are now level with those marks.")

    def _draw(self) -> None:
        state, marks = self._state, self._marks
        for needed, button in enumerate(self._buttons, start=1):
            button.disabled = len(marks) < needed
        text = "Mark two points to measure between them."
        if len(marks) > 1:
            offset = marks[-1] - marks[-2]
            lengths = np.linalg.norm(offset), abs(offset @ state.opened.framing.up)
            text = "Distance {}, and {} in height.".format(
                *(Step.of(float(n), state.opened) for n in lengths)
            )
        self._status.content = paragraph(text)
        self._root.remove()
        self._root = self._scene.add_frame("/marks", show_axes=False)
        (state.handles.add if marks else state.handles.discard)("marks")
        points = state.coordinates.from_scene(np.reshape(marks, (-1, 3)))
        if marks:
            self._scene.add_point_cloud(
                "/marks/points",
                points,
                YELLOW,
                point_size=0.005 * DISTANCE,
                point_shape="circle",
                precision="float32",
            )
        if len(marks) > 1:
            self._scene.add_line_segments(
                "/marks/line", points[None, -2:], YELLOW, thickness=2, thickness_units="screen"
            )
