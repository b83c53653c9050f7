from contextlib import closing
from pathlib import Path

from tyro.conf import Positional

from impasto.core.options import BackendName, DeviceName, ServerOptions, SpzAxes, UpName


def main(
    source: Positional[Path],
    server: ServerOptions,
    up: UpName | None = None,
    spz_axes: SpzAxes = "rub",
    device: DeviceName = "auto",
    backend: BackendName = "auto",
) -> int:
    """Fly through a scene in a browser, until Ctrl-C.

    Args:
        source: A run folder, a splat file or a .nerf file.
        up: The axis that points up, if the scene opens on its side.
        spz_axes: Whether an SPZ file has y up, as that format says, or a PLY's axes.
        device: auto takes an NVIDIA GPU if there is one.
        backend: Whose kernels to use on a GPU; auto means our own.
    """
    from impasto.api import view
    from impasto.cli.progress import ProgressDisplay

    with closing(ProgressDisplay()) as display:
        view(
            source,
            server,
            up=up,
            spz_axes=spz_axes,
            device=device,
            backend=backend,
            listener=display,
        )
    return 0
