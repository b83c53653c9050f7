from contextlib import closing
from pathlib import Path
from shlex import quote
from typing import TYPE_CHECKING, Any

from tyro.conf import Positional

from impasto.cli.console import report
from impasto.core.errors import ImpastoError
from impasto.core.options import BackendName, DeviceName, ExportOptions, UpName

if TYPE_CHECKING:
    from impasto.export.field_file import ExportedField
    from impasto.export.splat_file import Exported
    from impasto.export.surface.mesh_file import ExportedMesh
    from impasto.export.surface.points import ExportedPoints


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
    points: bool = False,
    site: bool = False,
) -> int:
    """Write a scene as a file that other programs open, or as a web page.

    Args:
        source: A run folder, a splat file or a .nerf file.
        out: The file to write: .ply, .compressed.ply, .splat, .spz, .sog, .glb, .html or .i4d;
            DIR/lod-meta.json for a streamed SOG; for a radiance field, .nerf; for --site, a folder.
        mesh: Write a coloured surface instead, as .obj, .ply or .glb.
        up: The axis that points up in the source, if it opens on its side.
        device: Where to render the views that rank and compare Gaussians.
        backend: Whose kernels to use on a GPU; auto means our own.
        overwrite: Replace the file if it exists.
        sequence: Write a moving scene as this many numbered files, evenly spaced in time.
        points: Write coloured points on the surface instead, as .ply.
        site: Write a folder for any static host, with a streamed scene and a player.
    """
    from impasto import api
    from impasto.cli.progress import ProgressDisplay
    from impasto.export.splat_file import Exported
    from impasto.nerf.file import is_field_file
    from impasto.run.scenes import is_splat_file
    from impasto.splat.formats.file import unsound_note

    if mesh + points + site > 1:
        raise ImpastoError("--mesh, --points and --site are different exports. Give only one.")
    if (mesh or points or site) and sequence is not None:
        raise ImpastoError("--sequence is for splat files. Export each moment with its own --time.")
    made: Any
    with closing(ProgressDisplay()) as display:
        settings: dict[str, Any] = {"up": up, "device": device, "backend": backend}
        settings |= {"overwrite": overwrite, "listener": display}
        if sequence is not None:
            *others, made = api.export_sequence(source, out, sequence, options, **settings)
            total = _size(sum(file.size for file in (*others, made)))
            report(f"Wrote {sequence:,} files from {others[0].path} on, {total} in all. The last:")
        elif mesh or points:
            made = (api.export_mesh if mesh else api.export_points)(
                source, out, options, **settings
            )
        else:
            write = api.export_field if is_field_file(out) else api.export
            write = api.export_site if site else write
            made = write(source, out, options, **settings)
    summarise(made)
    if site:
        serve = f"python -m http.server -b localhost -d {quote(str(out))}"
        report(f"Upload that folder. To try it here: {serve}")
    # A file's notes have already said what was left out of it.
    if isinstance(made, Exported) and made.dropped and not is_splat_file(source):
        report(unsound_note(made.dropped))
    if made.sidecar is not None:
        report(
            f"It is not in the capture's coordinates. {made.sidecar} has the way "
            "back, which `train --init` needs."
        )
        if any(made.offset):
            report("For a geo-referenced capture, that file reveals the place. Keep it private.")
    return 0


def summarise(made: "Exported | ExportedField | ExportedMesh | ExportedPoints") -> None:
    from impasto.export.field_file import ExportedField
    from impasto.export.splat_file import Exported
    from impasto.export.surface.points import ExportedPoints

    size = _size(made.size)
    if isinstance(made, Exported):
        likeness = "lossless" if made.lossless else f"levels of detail: {made.levels}"
        if made.psnr is not None and not made.lossless:
            likeness = _likeness(made.psnr, "the uncompressed scene")
        content = f"{made.gaussians:,} Gaussians of SH degree {made.sh_degree}"
        report(f"Wrote {made.path}: {content}, {size}, {likeness}.")
    elif isinstance(made, ExportedField):
        cells = f" in {made.cells} cells" if made.cells > 1 else ""
        report(f"Wrote {made.path}: a {'compact ' * made.compact}radiance field{cells}, {size}.")
        if made.psnr is not None:
            likeness = _likeness(made.psnr, "the cropped field")
            report(f"It was refitted to hold only what is inside the crop, {likeness}.")
    elif isinstance(made, ExportedPoints):
        report(f"Wrote {made.path}: {made.points:,} points, {size}.")
    else:
        side = made.texture_side
        texture = f" and a texture of {side}×{side}" if side else ""
        report(f"Wrote {made.path}: {made.triangles:,} triangles{texture}, {size}.")
        if made.companions:
            report(f"Keep {' and '.join(own.name for own in made.companions)} beside it.")


def _likeness(psnr: float, original: str) -> str:
    from impasto.core.view import psnr_of

    if psnr >= psnr_of(0):
        return f"with no measurable difference from {original}"
    return f"PSNR {psnr:.1f} dB against {original}"


def _size(count: int) -> str:
    return f"{count / 1e6:.2f} MB" if count >= 100_000 else f"{count / 1e3:.1f} kB"
