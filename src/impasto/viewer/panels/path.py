"""Keyframes, and the camera path through them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import viser

from impasto.core.camera import Camera
from impasto.core.errors import ImpastoError
from impasto.core.framing import field_of_view
from impasto.core.timing import moves, range_of, time_at
from impasto.export.paths.camera_path import (
    FPS,
    SECONDS,
    SIZE,
    camera_at,
    glide,
    path_through,
    path_to_json,
)
from impasto.viewer.coordinates import DISTANCE
from impasto.viewer.session import Session
from impasto.viewer.state import Client, ViewerState, set_value, tell

MOST_KEYFRAMES = 200
LONGEST = 600  # seconds
_COLOUR = (90, 220, 130)


class PathPanel:
    def __init__(
        self, server: viser.ViserServer, state: ViewerState, sessions: Mapping[int, Session]
    ) -> None:
        self._scene, self._state, self._sessions = server.scene, state, sessions
        self._keyframes: list[Camera] = []
        self._up = state.opened.framing.up
        self._root = server.scene.add_frame("/path", show_axes=False)
        gui = server.gui
        with gui.add_folder("Camera path", order=4, expand_by_default=False):
            add, remove = gui.add_button("Add keyframe"), gui.add_button("Remove last keyframe")
            self._count = gui.add_number("Keyframes", 0, disabled=True)
            self._seconds = gui.add_number("Seconds", SECONDS, min=0.5, max=LONGEST, step=0.5)
            self._loop = gui.add_checkbox("Loop", False)
            preview, save = gui.add_button("Preview or stop"), gui.add_button("Save path")
        add.on_click(state.later(self._add))
        remove.on_click(state.later(self._remove))
        preview.on_click(state.later(self._preview))
        save.on_click(state.later(self._save))
        self._loop.on_update(state.later(lambda client: self._draw()))

    def tick(self) -> None:
        """The path would hide the view from a camera that flies along it."""
        self._root.visible = not any(session.is_flying for session in self._sessions.values())

    def _add(self, client: Client) -> None:
        session = self._sessions.get(client.client_id)
        camera = None if session is None else session.camera()
        if camera is not None and len(self._keyframes) < MOST_KEYFRAMES:
            # The video has a shape of its own, so the window's field of view may not suit it.
            angle = field_of_view(self._state.opened.first_view(*SIZE))
            keyframe = camera_at(camera.rotation, camera.eye, angle, *SIZE)
            self._keyframes.append(replace(keyframe, time=camera.time))
            self._draw()

    def _remove(self, client: Client) -> None:
        del self._keyframes[-1:]
        self._draw()

    def _length(self) -> float:
        if len(self._keyframes) < 2:
            raise ImpastoError("A path needs two keyframes or more. Move the camera, and add them.")
        return min(LONGEST, max(0.5, self._seconds.value))

    def _preview(self, client: Client) -> None:
        if (session := self._sessions.get(client.client_id)) is None:
            return
        seconds, flight = self._length(), glide(self._keyframes, self._up, self._loop.value)
        timed, times = moves(range_of(self._keyframes)), self._state.scene.time_range

        def camera(time: float, width: int, height: int) -> Camera | None:
            if time > seconds:
                return None
            flown = flight(time / seconds, width, height)
            # As `impasto render` does with a path whose own time stands still.
            return flown if timed else replace(flown, time=time_at(times, time / seconds))

        session.fly(None if session.is_flying else camera)

    def _save(self, client: Client) -> None:
        opened, frames = self._state.opened, round(FPS * self._length())
        path = path_through(self._keyframes, self._up, frames, FPS, SIZE, loop=self._loop.value)
        content = path_to_json(path, opened.origin, self._state.scene.time_range, opened.rotation)
        client.send_file_download("camera_path.json", content, save_immediately=True)
        if opened.run is not None:
            saved = opened.run.save_camera_path(content)
            tell(client, f"Saved {saved}. Give it to `impasto render` with --path.")

    def _draw(self) -> None:
        coordinates = self._state.coordinates
        set_value(self._count, len(self._keyframes))
        self._root.remove()
        self._root = self._scene.add_frame("/path", show_axes=False)
        for index, camera in enumerate(self._keyframes):
            self._scene.add_camera_frustum(
                f"/path/{index}",
                field_of_view(camera),
                SIZE[0] / SIZE[1],
                scale=0.04 * DISTANCE,
                thickness=2,
                thickness_units="screen",
                color=_COLOUR,
                wxyz=coordinates.wxyz_of(camera.rotation),
                position=coordinates.from_scene(camera.eye),
            ).on_click(self._state.later(partial(coordinates.move, camera=camera)))
        if len(self._keyframes) > 1:
            steps = 16 * len(self._keyframes)
            flight = glide(self._keyframes, self._up, self._loop.value)
            eyes = coordinates.from_scene(
                np.array([flight(t, *SIZE).eye for t in np.linspace(0, 1, steps)])
            )
            segments = np.stack([eyes[:-1], eyes[1:]], axis=1)
            self._scene.add_line_segments(
                "/path/line", segments, _COLOUR, thickness=2, thickness_units="screen"
            )
