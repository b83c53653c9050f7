from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tyro.conf import Positional

from impasto.cli.console import report
from impasto.core.errors import ImpastoError
from impasto.core.options import BackendName, DeviceName, ExportOptions, UpName

if TYPE_CHECKING:
    from impasto.export.splat_file import Exported


def main(
    source: Positional[Path],
    out: Positional[Path],
    options: ExportOptions,
    mesh: bool = False,
    up: UpName | None = None,
    device: DeviceName = "cpu",
    backend: BackendName = "auto",
    overwrite: bool = False,
    sequence: int | None = None,
) -> int:
    """Write a scene as a file that other programs open, or as a web page.

    Args:
        source: A run folder or a splat file.
        out: The file to write: .ply, .compressed.ply, .splat, .spz, .sog, .glb, .html or .i4d.
        mesh: Write a coloured surface instead, as .obj, .ply or .glb. It needs Open3D.
        up: The axis that points up in the source, if it opens on its side.
        device: Where to render the views that rank and compare Gaussians.
        backend: Whose kernels to use on a GPU; auto means our own.
        overwrite: Replace the file if it exists.
        sequence: Write a moving scene as this many numbered files, evenly spaced in time.
    """
    from impasto.api import export, export_mesh, export_sequence
    from impasto.cli.progress import ProgressDisplay
    from impasto.export.splat_file import Exported

    if mesh and sequence is not None:
        raise ImpastoError("--sequence is for splats. Export each mesh with its own --time.")
    with closing(ProgressDisplay()) as display:
        settings: dict[str, Any] = {"up": up, "device": device, "backend": backend}
        settings |= {"overwrite": overwrite, "listener": display}
        if sequence is None:
            made = (export_mesh if mesh else export)(source, out, options, **settings)
        else:
            *others, made = export_sequence(source, out, sequence, options, **settings)
            total = _size(sum(file.size for file in (*others, made)))
            report(f"Wrote {sequence:,} files from {others[0].path} on, {total} in all. The last:")
    if isinstance(made, Exported):
        summarise(made)
    else:
        report(f"Wrote {out}: {made.triangles:,} triangles, {_size(made.size)}.")
    if made.sidecar is not None:
        why = (
            "was stood upright"
            if options.upright
            else f"has {made.offset} taken out of its positions"
        )
        report(f"It {why}. {made.sidecar} has the way back to the capture's coordinates.")
    return 0


def summarise(made: "Exported") -> None:
    likeness = f"PSNR {made.psnr:.1f} dB against the uncompressed scene"
    content = f"{made.gaussians:,} Gaussians of SH degree {made.sh_degree}"
    report(f"Wrote {made.path}: {content}, {_size(made.size)}, {likeness}.")
    if made.dropped:
        report(f"Left out {made.dropped:,} with a NaN, an infinity or a zero quaternion.")


def _size(count: int) -> str:
    return f"{count / 1e6:.2f} MB" if count >= 100_000 else f"{count / 1e3:.1f} kB"
