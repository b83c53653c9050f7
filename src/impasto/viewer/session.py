"""One client: which frame it needs next, if any, and drawing that."""

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.framing import field_of_view
from impasto.core.protocols import MASK, RELEVANCY, TIME, RenderOptions
from impasto.core.timing import moves
from impasto.core.view import View
from impasto.run.pictures import as_pixels
from impasto.run.viewing.reframing import NothingLeftError
from impasto.viewer.browser_splats import BrowserSplats
from impasto.viewer.pacing import Resolution
from impasto.viewer.panels.display import DisplayPanel
from impasto.viewer.panels.photos import PhotosPanel
from impasto.viewer.panels.time import TimePanel
from impasto.viewer.pictures import comparison, picture_of, tinted
from impasto.viewer.state import Client, ViewerState

REST_SECONDS = 0.1  # without a change, before the frame is drawn in full
MOVING_QUALITY, RESTING_QUALITY = 80, 95  # of JPEG
_MOST_SHARE = 0.08  # of the time, on keeping up with training for a camera at rest

# From seconds since it began, and a size, to a camera; None once it is over.
Flight = Callable[[float, int, int], Camera | None]


@dataclass(frozen=True)
class _Request:
    camera: Camera
    photo: View | None
    options: RenderOptions
    mode: str
    wipe: float
    key: tuple[object, ...]  # equal for requests that would look the same


class Session:
    """There is no queue of requests: a frame is of wherever the camera is when its turn comes."""

    def __init__(self, client: Client, state: ViewerState) -> None:
        self.client, self._state = client, state
        self._display, self._time = DisplayPanel(client, state), TimePanel(client, state)
        self._photos = PhotosPanel(client, state, self._time.stop_at)
        self._splats, self._resolution = BrowserSplats(client, state), Resolution()
        self._flight: tuple[Flight, float] | None = None
        self._drawn: tuple[object, ...] | None = None
        self._changed = self._refresh_due = 0.0
        self._sharp_scene: int | None = None  # the scene's number, if the last frame was sharp

        async def wake(_: object) -> None:
            state.woken.set()

        client.camera.on_update(wake)
        self._display.home.on_click(state.later(self._go_home))
        self._up = state.coordinates.axes[2]
        if state.trim or state.can_step(-1):
            self._go_home(client)

    def _go_home(self, client: Client) -> None:
        framing = self._state.opened.framing
        with suppress(NothingLeftError):  # the usual view is the one to put such a crop right from
            framing = self._state.reframed().framing
        self._state.coordinates.orbit(client, framing)

    @property
    def options(self) -> RenderOptions:
        return self._display.options

    @property
    def is_moving(self) -> bool:
        return self._sharp_scene is None or self._time.is_playing

    @property
    def is_flying(self) -> bool:
        return self._flight is not None

    @property
    def controls(self) -> Mapping[str, float]:
        """With the moment that it shows, if the scene moves."""
        timing = {TIME: self._time.now()} if moves(self._state.scene.time_range) else {}
        return {**self._display.options.controls, **timing}

    def fly(self, flight: Flight | None) -> None:
        self._flight = None if flight is None else (flight, time.monotonic())

    def camera(self) -> Camera | None:
        if (camera := self._state.coordinates.camera_of(self.client)) is None:
            return None
        if not np.allclose(self._up, up := self._state.opened.framing.up):
            self._up, self.client.camera.up_direction = up, self._state.coordinates.axes @ up
        focal = self._state.opened.field_of_view.focal(camera.width, camera.height)
        camera = replace(camera, fx=focal, fy=focal, time=self._time.now())
        if abs(self.client.camera.fov - field_of_view(camera)) > 1e-4:
            self.client.camera.fov = field_of_view(camera)  # for what the browser draws on top
        if self._flight is None:
            if (held := self._time.holding(camera)) is not camera:
                self._state.coordinates.move(self.client, held)
            return held
        flight, began = self._flight
        flown = flight(time.monotonic() - began, camera.width, camera.height)
        if flown is None:
            self._flight = None
            return camera
        self._state.coordinates.move(self.client, flown)  # for what the browser draws on top
        return replace(flown, fx=focal, fy=focal)

    def snapshot(self) -> Tensor | None:
        request = self._request()
        return None if request is None else self._picture(request, request.camera)

    def draw(self, frame_seconds: float) -> bool:
        """Send a frame if one is needed, and say whether one was."""
        request, began = self._request(), time.monotonic()
        if request is None:
            return False
        state = self._state  # the browser's splats would hide handles, and cannot be tinted
        plain = not state.handles and state.answer is None and state.selection is None
        if self._display.in_browser and request.photo is None and plain:
            return self._leave_to_browser(request)
        self._splats.remove()
        if request.key != self._drawn:
            self._drawn, self._changed, self._sharp_scene = request.key, began, None
            camera = self._resolution.shrunk(request.camera)
            self._send(self._picture(request, camera), MOVING_QUALITY)
            self._resolution.learn(camera, time.monotonic() - began, frame_seconds)
            return True
        due = self._changed + REST_SECONDS if self.is_moving else self._refresh_due
        if self._sharp_scene == self._state.scene_number or began < due:
            return False
        self._sharp_scene = self._state.scene_number
        self._send(self._picture(request, request.camera), RESTING_QUALITY)
        self._refresh_due = began + (time.monotonic() - began) / _MOST_SHARE
        return True

    def _request(self) -> _Request | None:
        if (camera := self.camera()) is None:
            return None
        options, mode = self._display.options, self._display.mode
        if self._state.answer is not None and mode == "Colour":
            options, mode = replace(options, layers=(RELEVANCY, MASK)), self._state.highlight
        settings = self._photos.photo_at(camera), options, mode
        pose = (
            camera.camera_from_world.tobytes(),
            camera.fy,
            camera.width,
            camera.height,
            camera.time,
        )
        key = *pose, id(settings[0]), *settings[1:], self._photos.wipe, self._state.trim_number
        return _Request(camera, *settings, self._photos.wipe, key)

    def _picture(self, request: _Request, camera: Camera) -> Tensor:
        scene, size = self._state.scene, (camera.width, camera.height)
        if request.photo is None:
            picture = picture_of(scene, camera, request.options, request.mode)
            selected = self._state.selected
            return (
                picture
                if selected is None
                else tinted(picture, selected.render(camera, request.options))
            )
        return comparison(scene, request.photo, request.options, request.mode, request.wipe, size)

    def _leave_to_browser(self, request: _Request) -> bool:
        backdrop = request.options.background
        if self._drawn != backdrop:
            self._drawn, self._sharp_scene = backdrop, self._state.scene_number
            self._send(torch.tensor(backdrop)[:, None, None].expand(3, 8, 8), RESTING_QUALITY)
        if stale := self._splats.is_stale(self.controls):
            self._splats.send(self.controls)
        return stale

    def _send(self, picture: Tensor, quality: int) -> None:
        self.client.scene.set_background_image(as_pixels(picture), "jpeg", jpeg_quality=quality)
        self.client.flush()
