"""`impasto view`."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from impasto.core.options import BackendName, DeviceName, ServerOptions, SpzAxes, UpName
from impasto.core.system.libraries import require
from impasto.ops.backend import choose_device
from impasto.run.viewing.opened import OpenedScene
from impasto.train.events import Listener, ignore

if TYPE_CHECKING:
    from impasto.viewer.viewer import Viewer


@contextmanager
def open_viewer(
    server: ServerOptions | None = None,
    listener: Listener = ignore,
    *,
    poster: str | PathLike[str] | None = None,
) -> Iterator["Viewer"]:
    """A viewer to give to `train`. It starts to listen when training starts.

    It keeps the file `poster` as a JPEG of the first view, as the scene is trained or edited.
    """
    require("viser", "websockets")
    from impasto.viewer.viewer import Viewer  # it brings viser, which only viewing should wait for

    path = None if poster is None else Path(poster)
    with closing(Viewer(server or ServerOptions(), listener, path)) as viewer:
        yield viewer


def view(
    source: str | PathLike[str],
    server: ServerOptions | None = None,
    *,
    up: UpName | None = None,
    spz_axes: SpzAxes = "rub",
    device: DeviceName = "auto",
    backend: BackendName = "auto",
    listener: Listener = ignore,
    stop: threading.Event | None = None,
    poster: str | PathLike[str] | None = None,
) -> None:
    """Serve a run or a splat file until `stop` is set, or Ctrl-C on the main thread.

    `listener` gets the address in a `Serving` event.
    """
    with open_viewer(server, listener, poster=poster) as viewer:
        viewer.show(OpenedScene.open(Path(source), choose_device(device), backend, up, spz_axes))
        viewer.serve(stop)
