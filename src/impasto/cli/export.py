from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from impasto.cli.console import report

if TYPE_CHECKING:
    from impasto.export.splat_file import Exported


def main(
    source: Positional[Path], out: Positional[Path], trim: bool = True, overwrite: bool = False
) -> int:
    """Write a standard 3DGS PLY, which other viewers open.

    Args:
        source: A run folder or a splat PLY.
        out: The .ply file to write.
        trim: Apply the crop and the floater removal that were set in the viewer.
        overwrite: Replace the file if it exists.
    """
    from impasto.api import export
    from impasto.cli.progress import ProgressDisplay

    with closing(ProgressDisplay()) as display:
        summarise(export(source, out, trim=trim, overwrite=overwrite, listener=display))
    return 0


def summarise(exported: "Exported") -> None:
    megabytes = exported.size / 1e6
    report(f"Wrote {exported.path}: {exported.gaussians:,} Gaussians, {megabytes:.1f} MB.")
    if exported.dropped:
        report(f"Left out {exported.dropped:,} with a NaN, an infinity or a zero quaternion.")
    if exported.sidecar is not None:
        report(
            f"The capture is too far from its origin for float32: add {exported.offset} to the "
            f"file's positions to get its coordinates. {exported.sidecar} records this."
        )
