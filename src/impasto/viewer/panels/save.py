"""Downloads. They go to the browser, so no path on this machine is ever chosen there."""

import io
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path

import viser
from PIL import Image

from impasto.core.errors import ImpastoError
from impasto.core.options import ExportOptions
from impasto.core.protocols import TIME
from impasto.core.timing import moves
from impasto.export.field_file import ExportedField, export_field
from impasto.export.splat_file import SUFFIXES, Exported, export_splats, holds_motion
from impasto.nerf import file as nerf
from impasto.nerf.scene import FieldScene
from impasto.run.pictures import as_pixels
from impasto.run.viewing.reframing import NothingLeftError, contents
from impasto.splat.dynamic.scene import held_at
from impasto.splat.formats import i4d
from impasto.viewer.session import Session
from impasto.viewer.state import Client, ViewerState, tell

_USUAL = ".ply"


class SavePanel:
    def __init__(
        self, gui: viser.GuiApi, state: ViewerState, sessions: Mapping[int, Session]
    ) -> None:
        self._state, self._sessions = state, sessions
        self._stem = re.sub(r"[^\w-]+", "_", state.opened.name)[:100].strip("_") or "scene"
        with gui.add_folder("Save", order=5):
            gui.add_button("Snapshot").on_click(state.later(self._snapshot))
            self._suffixes: tuple[str, ...] = ()
            if state.scene.gaussians() is not None:
                self._suffixes = SUFFIXES + (i4d.SUFFIX,) * moves(state.scene.time_range)
            elif isinstance(state.scene, FieldScene):
                self._suffixes = (nerf.SUFFIX,)
            shown, choices = bool(self._suffixes), self._suffixes or (_USUAL,)
            first = _USUAL if _USUAL in choices else choices[0]
            self._suffix = gui.add_dropdown("Format", choices, initial_value=first, visible=shown)
            gui.add_button("Download", visible=shown).on_click(state.later(self._download))

    def _snapshot(self, client: Client) -> None:
        session = self._sessions.get(client.client_id)
        if session is not None and (picture := session.snapshot()) is not None:
            content = io.BytesIO()
            Image.fromarray(as_pixels(picture)).save(content, "PNG", compress_level=1)
            client.send_file_download(
                f"{self._stem}.png", content.getvalue(), save_immediately=True
            )

    def _download(self, client: Client) -> None:
        state, session = self._state, self._sessions.get(client.client_id)
        if session is None or self._suffix.value not in self._suffixes:
            return
        state.refresh()
        with tempfile.TemporaryDirectory() as folder:
            target = Path(folder, self._stem + self._suffix.value)
            try:
                exported = self._export(target, dict(session.controls))
            except NothingLeftError as error:
                raise ImpastoError(
                    "Nothing is left to download. Under Trim, move or widen the crop, or lower "
                    "Floaters."
                ) from error
            except ImpastoError as error:
                text = str(error).replace(f"{folder}{os.sep}", "")
                raise ImpastoError(
                    text.replace(tempfile.gettempdir(), "a temporary folder")
                ) from error
            for path in filter(None, (exported.path, exported.sidecar)):
                client.send_file_download(path.name, path.read_bytes(), save_immediately=True)
        if exported.sidecar is not None and any(exported.offset):
            tell(client, f"{exported.sidecar.name} can reveal the place. Keep it private.")

    def _export(self, target: Path, controls: dict[str, float]) -> Exported | ExportedField:
        opened, scene = self._state.reframed(), self._state.scene
        if (time := controls.pop(TIME, None)) is not None and not holds_motion(target):
            scene = held_at(scene, time)
        contents(opened, scene, self._state.trim.crop)
        given = opened, scene, target, ExportOptions()
        if nerf.is_field_file(target):
            return export_field(*given, overwrite=False)
        return export_splats(*given, overwrite=False, controls=controls)
