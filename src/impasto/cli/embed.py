from contextlib import closing
from pathlib import Path

from tyro.conf import Positional

from impasto.cli.console import command, report
from impasto.core.options import DeviceName, EmbedOptions


def main(
    run: Positional[Path],
    options: EmbedOptions,
    data: Path | None = None,
    device: DeviceName = "auto",
    overwrite: bool = False,
) -> int:
    """Teach a run what its parts are, so that `query`, `view` and `export` can find them.

    Args:
        run: A run of Gaussians that hold still.
        data: Where the capture is now, if it has moved.
        device: auto takes an NVIDIA GPU if there is one.
        overwrite: Replace the run's language field.
    """
    from impasto.api import embed
    from impasto.cli.progress import ProgressDisplay

    with closing(ProgressDisplay()) as display:
        made = embed(run, options, data=data, device=device, overwrite=overwrite, listener=display)
    asking = ("red chair",) if made.reads_text else ("--like", "1", "100", "100")
    report(
        f"Embedded {made.masks:,} masks from {made.views} photos with {made.encoder}. "
        f"To search: {command('query', run, *asking)}"
    )
    return 0
