"""`impasto export`."""

from os import PathLike
from pathlib import Path

from impasto.export.splat_file import Exported, export_splats
from impasto.train.events import Listener, Notice, ignore
from impasto.train.methods import read_splats
from impasto.train.subject import Subject


def export(
    source: str | PathLike[str],
    out: str | PathLike[str],
    *,
    trim: bool = True,
    overwrite: bool = False,
    listener: Listener = ignore,
) -> Exported:
    """Write a run, or a splat file, as a standard 3DGS PLY in the capture's own coordinates.

    With `trim`, the crop and the floater removal that were set in the viewer apply to a run.
    """
    if not Path(source).is_dir():
        return export_splats(read_splats(Path(source)), Path(out), overwrite=overwrite)
    subject = Subject.open(Path(source))
    file = whole = subject.as_splats(subject.scene())
    if trim and (cuts := subject.saved_trim()):
        file = subject.as_splats(subject.scene().trimmed(cuts))
        removed = len(whole.gaussians.means) - len(file.gaussians.means)
        listener(
            Notice(f"The viewer's trim leaves out {removed:,} Gaussians; --no-trim keeps them.")
        )
    return export_splats(file, Path(out), overwrite=overwrite)
