from contextlib import closing
from pathlib import Path

from tyro.conf import Positional

from impasto.cli.console import report
from impasto.core.options import BackendName, DeviceName, SpzAxes, UpName, VideoOptions


def main(
    source: Positional[Path],
    out: Positional[Path],
    options: VideoOptions,
    up: UpName | None = None,
    spz_axes: SpzAxes = "rub",
    device: DeviceName = "auto",
    backend: BackendName = "auto",
    overwrite: bool = False,
) -> int:
    """Render a flight through a scene, or a picture of it from above.

    Args:
        source: A run folder, a splat file or a .nerf file.
        out: An .mp4 or .webm file, or a folder for PNG frames. With --ortho, a .png.
        up: The axis that points up, if the scene comes out on its side.
        spz_axes: Whether an SPZ file has y up, as that format says, or a PLY's axes.
        device: auto takes an NVIDIA GPU if there is one.
        backend: Whose kernels to use on a GPU; auto means our own.
        overwrite: Replace the file, or the frames in the folder.
    """
    from impasto.api import render
    from impasto.cli.progress import ProgressDisplay

    with closing(ProgressDisplay()) as display:
        made = render(
            source,
            out,
            options,
            up=up,
            spz_axes=spz_axes,
            device=device,
            backend=backend,
            overwrite=overwrite,
            listener=display,
        )
    size = f"{made.width}×{made.height}"
    if made.world_file is None:
        report(f"Wrote {out}: {made.frames:,} frames of {size}, {made.fps:g} a second.")
    else:
        report(f"Wrote {out}: {size}, at {made.pixel_step} a pixel.")
        report(f"{made.world_file} places it for a GIS. That can reveal a geo-referenced site.")
    if made.depth_step is not None:
        measure = "height" if options.ortho else "depth"
        report(f"A level is {made.depth_step} of {measure}, and 0 means none.")
    return 0
