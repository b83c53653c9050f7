"""Clicks on the scene, for a panel that wants them for a while."""

from collections import deque
from collections.abc import Callable
from typing import Any

import viser

from impasto.core.camera import Camera
from impasto.viewer.state import Client, ViewerState

_MOST_WAITING = 64


class Clicks:
    """One panel has them at a time, since the browser then gives the scene every click."""

    def __init__(
        self,
        server: viser.ViserServer,
        state: ViewerState,
        handle: Callable[[Client, Camera, float, float], None],
        on_lost: Callable[[], None],
    ) -> None:
        """`handle` gets a pixel's x and y. `on_lost` is called when another panel takes them."""
        self._scene, self._state, self._handle, self._on_lost = server.scene, state, handle, on_lost
        self._waiting: deque[tuple[Client, Camera, float, float]] = deque(maxlen=_MOST_WAITING)
        self._wake = state.later(self._handle_waiting)

    def listen(self, wanted: bool) -> None:
        holder = self._state.release_clicks
        if not wanted and holder != self._on_lost:
            return
        self._scene.remove_click_callback()
        self._state.release_clicks = self._on_lost if wanted else None
        if wanted:
            if holder is not None and holder != self._on_lost:
                holder()
            self._scene.on_click()(self._clicked)  # type: ignore[arg-type]

    async def _clicked(self, event: Any) -> None:
        camera, (x, y) = self._state.coordinates.camera_of(event.client), event.screen_pos
        if camera is not None and 0 <= x <= 1 and 0 <= y <= 1:
            self._waiting.append((event.client, camera, x * camera.width, y * camera.height))
            await self._wake(event)

    def _handle_waiting(self, _: Client) -> None:
        while self._waiting:
            click = self._waiting.popleft()
            with self._state.attempting(click[0]):
                self._handle(*click)
