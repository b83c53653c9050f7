"""Keeps a file as a picture of the scene's first view, through training and edits."""

from contextlib import suppress
from pathlib import Path

from PIL import Image

from impasto.core.protocols import RenderOptions
from impasto.core.system.throttle import Throttle
from impasto.run.pictures import as_pixels, save_poster
from impasto.run.viewing.reframing import NothingLeftError
from impasto.viewer.state import ViewerState

SIZE = 768, 512
_LEAST_AGE = 3.0  # seconds
_MOST_SHARE = 0.01  # of the time


class Poster:
    def __init__(self, path: Path | None) -> None:
        self._path, self._throttle = path, Throttle(_LEAST_AGE, _MOST_SHARE)
        self._drawn: tuple[object, ...] = ()

    def update(self, state: ViewerState, *, training: bool = False, last: bool = False) -> None:
        if self._path is None:
            return
        now = state.trim, state.opened.edits
        edited = any(a is not b for a, b in zip(now, self._drawn or (None, None), strict=True))
        if not (last or (self._throttle.is_due and (training or edited))):
            return
        self._drawn = now
        with self._throttle.working(), state.attempting(None), suppress(NothingLeftError):
            if training:
                state.refresh_if_due()
            opened = state.reframed()
            render = state.scene.render(opened.first_view(*SIZE), RenderOptions(opened.background))
            save_poster(self._path, Image.fromarray(as_pixels(render.colour)))
