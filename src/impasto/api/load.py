"""Opens a run for rendering from Python."""

from os import PathLike
from pathlib import Path

from impasto.core.options import BackendName, DeviceName
from impasto.core.protocols import Scene
from impasto.ops.backend import choose_device
from impasto.run.folder import Run
from impasto.train.methods import scene_of


def load_scene(
    run: str | PathLike[str], *, device: DeviceName = "auto", backend: BackendName = "auto"
) -> Scene:
    """The run's last checkpoint, in the capture's coordinates less the origin in its run.json."""
    return scene_of(Run.open(Path(run)), choose_device(device), backend)
