"""Keyframes, and the camera path through them."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import viser
from torch import Tensor

from impasto.core.camera import Array, Camera
from impasto.core.errors import ImpastoError
from impasto.core.framing import field_of_view
from impasto.core.system.libraries import require
from impasto.core.timing import moves, range_of, time_at
from impasto.export.paths.camera_path import (
    FPS,
    SIZE,
    CameraPath,
    camera_at,
    glide,
    path_through,
    path_to_json,
)
from impasto.export.paths.flights import default_flight
from impasto.export.paths.path_reader import read_path
from impasto.viewer.coordinates import DISTANCE
from impasto.viewer.session import Session
from impasto.viewer.state import Client, ViewerState, set_value, tell
from impasto.viewer.working import working

MOST_KEYFRAMES = 200
LONGEST = 600  # seconds
_COLOUR = (90, 220, 130)


class PathPanel:
    def __init__(
        self, server: viser.ViserServer, state: ViewerState, sessions: Mapping[int, Session]
    ) -> None:
        self._scene, self._state, self._sessions = server.scene, state, sessions
        drafts = state.drafts.now
        self._keyframes = [*drafts.keyframes]
        self._root = server.scene.add_frame("/path", show_axes=False)
        gui = server.gui
        with gui.add_folder("Camera path", order=4, expand_by_default=False):
            add, remove = gui.add_button("Add keyframe"), gui.add_button("Remove last keyframe")
            self._count = gui.add_number("Keyframes", 0, disabled=True)
            self._seconds = gui.add_number(
                "Seconds",
                float(np.clip(drafts.seconds, 0.5, LONGEST)),
                min=0.5,
                max=LONGEST,
                step=0.5,
            )
            self._loop = gui.add_checkbox("Loop", drafts.loop)
            preview, save = gui.add_button("Preview or stop"), gui.add_button("Save path")
            self._upload = gui.add_upload_button("Load path", mime_type=".json")
            film = gui.add_button("Render video", hint="With no keyframes, a flight that suits it")
        add.on_click(state.later(self._add))
        remove.on_click(state.later(self._remove))
        preview.on_click(state.later(self._preview))
        save.on_click(state.later(self._save))
        film.on_click(state.later(self._film))
        self._upload.on_upload(state.later(self._load))
        for handle in (self._loop, self._seconds):
            handle.on_update(state.later(lambda client: self._changed()))
        self._draw()

    @property
    def _up(self) -> Array:
        return self._state.opened.framing.up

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
            self._changed()

    def _remove(self, client: Client) -> None:
        del self._keyframes[-1:]
        self._changed()

    def _changed(self) -> None:
        self._draw()
        settings = {"seconds": self._duration, "loop": self._loop.value}
        self._state.drafts.change(keyframes=tuple(self._keyframes), **settings)

    def _load(self, client: Client) -> None:
        """A path holds frames, so it becomes two keyframes a second."""
        with working(client, "camera_path", ".json") as (file, _):
            file.write_bytes(self._upload.value.content)
            path = read_path(file, self._state.opened)
            file.unlink()
        seconds, times = len(path.cameras) / path.fps, self._state.scene.time_range
        count = min(len(path.cameras), MOST_KEYFRAMES, 1 + math.ceil(2 * seconds))
        chosen = (path.cameras[round(n)] for n in np.linspace(0, len(path.cameras) - 1, count))
        self._keyframes = [replace(camera, time=time_at(times, camera.time)) for camera in chosen]
        set_value(self._seconds, min(LONGEST, max(0.5, seconds)))
        set_value(self._loop, False)
        self._changed()

    def _film(self, client: Client) -> None:
        require("av")
        from impasto.export.video import write_video  # it brings PyAV

        state, session = self._state, self._sessions.get(client.client_id)
        if session is None:
            return
        if self._keyframes:
            cameras = self._path().cameras
        else:
            opened, frames = state.reframed(), round(FPS * self._duration)
            cameras = default_flight(
                opened, state.scene, opened.first_view(*SIZE), frames, FPS
            ).cameras
        timed, scene, options = (
            moves(range_of(self._keyframes or cameras[:1])),
            state.scene,
            session.options,
        )
        with working(client, state.opened.name, ".mp4") as (target, report):

            def images() -> Iterator[Tensor]:
                for done, camera in enumerate(cameras):
                    report("Rendering", done / len(cameras))
                    time = (
                        camera.time
                        if timed
                        else time_at(scene.time_range, done / (len(cameras) - 1))
                    )
                    yield scene.render(replace(camera, time=time), options).colour

            write_video(target, images(), SIZE, FPS)

    def _path(self) -> CameraPath:
        frames = round(FPS * self._length())
        return path_through(self._keyframes, self._up, frames, FPS, SIZE, loop=self._loop.value)

    def _length(self) -> float:
        if len(self._keyframes) < 2:
            raise ImpastoError("A path needs two keyframes or more. Move the camera, and add them.")
        return self._duration

    @property
    def _duration(self) -> float:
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
        opened, path = self._state.opened, self._path()
        content = path_to_json(path, opened.origin, self._state.scene.time_range, opened.rotation)
        client.send_file_download("camera_path.json", content, save_immediately=True)
        if opened.run is not None:
            saved = opened.run.save_camera_path(content)
            tell(client, f"Saved {saved}. Load path opens it.")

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
