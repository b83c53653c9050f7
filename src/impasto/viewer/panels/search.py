"""Finding things in an embedded run, by name or with a click. Every client sees the answer."""

from typing import Any, cast, get_args

import viser

from impasto.core.options import LevelName
from impasto.core.protocols import Scene
from impasto.run.viewing.search import Search
from impasto.splat.language.scene import QueriedScene
from impasto.splat.language.segmenting import LEVELS
from impasto.viewer.pictures import HIGHLIGHTS
from impasto.viewer.state import Client, ViewerState, set_value, tell

_LONGEST_TEXT = 300


class SearchPanel:
    def __init__(self, server: viser.ViserServer, state: ViewerState) -> None:
        self._server, self._state, gui = server, state, server.gui
        self._search: Search | None = None
        self._clicks: dict[int, tuple[float, float]] = {}
        with gui.add_folder("Search", order=2.5):
            self._text = gui.add_text("Find", "", hint='Such as "red chair"')
            gui.add_button("Search").on_click(state.later(self._find))
            self._pointing = gui.add_checkbox("Click to pick", False)
            self._level = gui.add_dropdown("Level", get_args(LevelName))
            self._style = gui.add_dropdown("Show as", list(HIGHLIGHTS))
            gui.add_button("Clear").on_click(state.later(lambda client: self._show(None)))
        self._pointing.on_update(state.later(self._listen))
        self._style.on_update(state.later(lambda client: self._show(state.answer)))

    def _listen(self, client: Client) -> None:
        """Only while it is wanted, since the browser then gives the scene every click."""
        scene, pick = self._server.scene, self._state.later(self._pick)
        scene.remove_click_callback()

        async def clicked(event: Any) -> None:
            self._clicks[event.client_id] = event.screen_pos
            await pick(event)

        if self._pointing.value:
            scene.on_click()(clicked)  # type: ignore[arg-type]

    def _find(self, client: Client) -> None:
        self._answer(
            client, self._opened().for_text(self._text.value[:_LONGEST_TEXT], self._chosen)
        )

    def _pick(self, client: Client) -> None:
        camera = self._state.coordinates.camera_of(client)
        place = self._clicks.pop(client.client_id, None)
        if camera is not None and place is not None and all(0 <= share <= 1 for share in place):
            set_value(self._text, "")
            x, y = place[0] * camera.width, place[1] * camera.height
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
