"""Downloads. They go to the browser, so no path on this machine is ever chosen there."""

import io
import re
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

import viser
from PIL import Image

from impasto.export.splat_file import WRITERS, export_splats
from impasto.train.pictures import as_pixels
from impasto.viewer.session import Session
from impasto.viewer.showing import Client, Showing


class SavePanel:
    def __init__(
        self, gui: viser.GuiApi, showing: Showing, sessions: Mapping[int, Session]
    ) -> None:
        self._showing, self._sessions = showing, sessions
        self._stem = re.sub(r"[^\w-]+", "_", showing.subject.name)[:100].strip("_") or "scene"
        with gui.add_folder("Save", order=5):
            gui.add_button("Snapshot").on_click(showing.later(self._snapshot))
            for suffix in WRITERS if showing.scene.gaussians() is not None else ():
                job = showing.later(partial(self._download, suffix))
                gui.add_button(f"Download {suffix}").on_click(job)

    def _snapshot(self, client: Client) -> None:
        session = self._sessions.get(client.client_id)
        if session is not None and (picture := session.snapshot()) is not None:
            content = io.BytesIO()
            Image.fromarray(as_pixels(picture)).save(content, "PNG", compress_level=1)
            client.send_file_download(
                f"{self._stem}.png", content.getvalue(), save_immediately=True
            )

    def _download(self, suffix: str, client: Client) -> None:
        self._showing.refresh()
        file = self._showing.subject.as_splats(self._showing.scene)
        with tempfile.TemporaryDirectory() as folder:
            exported = export_splats(file, Path(folder, self._stem + suffix), overwrite=False)
            for path in filter(None, (exported.path, exported.sidecar)):
                client.send_file_download(path.name, path.read_bytes(), save_immediately=True)
