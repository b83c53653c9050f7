"""`impasto prepare`."""

from os import PathLike
from pathlib import Path

from impasto.core.options import PrepareOptions
from impasto.data.prepare.project import Prepared, make_project
from impasto.data.prepare.source import find_source
from impasto.train.events import Listener, Notice, ignore, reporter


def prepare(
    source: str | PathLike[str],
    out: str | PathLike[str],
    options: PrepareOptions | None = None,
    *,
    overwrite: bool = False,
    listener: Listener = ignore,
) -> Prepared:
    """Pose a folder of photos, or a video, and write a COLMAP project into the folder `out`."""
    found, options = find_source(Path(source)), options or PrepareOptions()
    prepared = make_project(found, Path(out), options, reporter(listener), overwrite=overwrite)
    for note in prepared.notes:
        listener(Notice(note))
    return prepared
