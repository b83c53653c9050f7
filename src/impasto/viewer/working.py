"""A progress bar and a Cancel button, for a job that holds the scene's thread."""

import os
import re
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from impasto.core.callbacks import Report
from impasto.core.errors import ImpastoError
from impasto.viewer.state import Client, paragraph, set_value


class _CancelledError(Exception):
    pass


def stem_for(scene_name: str) -> str:
    return re.sub(r"[^\w-]+", "_", scene_name)[:100].strip("_") or "scene"


@contextmanager
def working(client: Client, scene_name: str, suffix: str) -> Iterator[tuple[Path, Report]]:
    """Gives a path to write, which no message names. The browser gets its folder's files."""
    stem, gui, cancelled = stem_for(scene_name), client.gui, threading.Event()

    async def cancel(_: object) -> None:
        cancelled.set()

    def report(stage: str, done: float) -> None:
        if cancelled.is_set():
            raise _CancelledError
        text.content = paragraph(f"{stage}…")
        set_value(bar, 100 * done)

    with gui.add_modal(f"Making {stem}{suffix}") as modal:
        text, bar = gui.add_html(paragraph("Starting…")), gui.add_progress_bar(0, animated=True)
        gui.add_button("Cancel").on_click(cancel)
    with tempfile.TemporaryDirectory() as folder:
        try:
            yield Path(folder, stem + suffix), report
        except _CancelledError:
            return
        except ImpastoError as error:
            said = str(error).replace(f"{folder}{os.sep}", "")
            said = said.replace("--max-size", "Max size (MB)")
            raise ImpastoError(said.replace(tempfile.gettempdir(), "a temporary folder")) from error
        finally:
            modal.close()
        for path in sorted(Path(folder).iterdir(), key=lambda path: len(path.name)):
            if path.is_file() and not cancelled.is_set():
                client.send_file_download(path.name, path.read_bytes(), save_immediately=True)
