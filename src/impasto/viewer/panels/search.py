"""Finding things in an embedded run, by name or with a click. Every client sees the answer."""

from typing import cast, get_args

import viser

from impasto.core.camera import Camera
from impasto.core.options import LevelName
from impasto.core.protocols import Scene
from impasto.run.viewing.search import Search
from impasto.splat.language.scene import QueriedScene
from impasto.splat.language.segmenting import LEVELS
from impasto.viewer.clicks import Clicks
from impasto.viewer.pictures import HIGHLIGHTS
from impasto.viewer.state import Client, ViewerState, set_value, tell

_LONGEST_TEXT = 300


class SearchPanel:
    def __init__(self, server: viser.ViserServer, state: ViewerState) -> None:
        self._state, gui = state, server.gui
        self._search: Search | None = None
        with gui.add_folder("Search", order=2.5):
            self._text = gui.add_text("Find", "", hint='Such as "red chair"')
            gui.add_button("Search").on_click(state.later(self._find))
            self._pointing = gui.add_checkbox("Click to pick", False)
            self._level = gui.add_dropdown("Level", get_args(LevelName))
            self._style = gui.add_dropdown("Show as", list(HIGHLIGHTS))
            gui.add_button("Clear").on_click(state.later(lambda client: self._show(None)))
        clicks = Clicks(server, state, self._pick, lambda: set_value(self._pointing, False))
        self._pointing.on_update(state.later(lambda client: clicks.listen(self._pointing.value)))
        self._style.on_update(state.later(lambda client: self._show(state.answer)))

    def _find(self, client: Client) -> None:
        self._answer(
            client, self._opened().for_text(self._text.value[:_LONGEST_TEXT], self._chosen)
        )

    def _pick(self, client: Client, camera: Camera, x: float, y: float) -> None:
        set_value(self._text, "")
        self._answer(client, self._opened().at(camera, x, y, self._chosen))

    @property
    def _chosen(self) -> LevelName:
        return cast(LevelName, self._level.value)

    def _opened(self) -> Search:
        self._search = self._search or Search(self._state.opened)
        return self._search

    def _answer(self, client: Client, scene: QueriedScene) -> None:
        query = scene.query
        self._show(scene if query.found else None)
        if query.found:
            tell(client, f"Found it, as a {LEVELS[query.level]}.")
        else:
            tell(client, f"Not found. The best relevancy is {query.peak:.2f}.", failed=True)

    def _show(self, scene: Scene | None) -> None:
        self._state.set_answer(scene, self._style.value)
