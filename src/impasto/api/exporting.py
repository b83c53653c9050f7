"""`impasto export`."""

from os import PathLike
from pathlib import Path

from impasto.export.splat_file import Exported, export_splats
from impasto.train.methods import read_splats


def export(
    source: str | PathLike[str], out: str | PathLike[str], *, overwrite: bool = False
) -> Exported:
    """Write a run, or a splat file, as a standard 3DGS PLY in the capture's own coordinates."""
    return export_splats(read_splats(Path(source)), Path(out), overwrite=overwrite)
