import shlex
from contextlib import closing
from pathlib import Path

from tyro.conf import Positional

from impasto.cli.console import command, report
from impasto.core.options import PrepareOptions


def main(
    source: Positional[Path],
    out: Path,
    options: PrepareOptions,
    overwrite: bool = False,
    nerfstudio: bool = False,
) -> int:
    """Compute camera poses, as a COLMAP project. `train` does this by itself when it must.

    Args:
        source: A folder of photos, a video, or a folder of videos.
        out: The project folder to make.
        overwrite: Replace the project in --out.
        nerfstudio: Also write a project for ns-train, in the folder nerfstudio of --out.
    """
    from impasto.api import prepare
    from impasto.cli.progress import ProgressDisplay

    with closing(ProgressDisplay()) as display:
        prepared = prepare(
            source, out, options, overwrite=overwrite, listener=display, nerfstudio=nerfstudio
        )
    posed, train = len(prepared.posed), command("train", out, "--out", "runs/mine")
    report(f"Posed {posed} of {posed + len(prepared.left_out)} photos. To train: {train}")
    if nerfstudio:
        report(
            f"For nerfstudio: {shlex.join(['ns-train', 'nerfacto', '--data', f'{out}/nerfstudio'])}"
        )
    return 0
