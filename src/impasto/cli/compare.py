from collections.abc import Sequence
from contextlib import closing
from json import dumps
from pathlib import Path

from tyro.conf import Positional

from impasto.cli.console import report, report_json, was_typed
from impasto.core.options import BackendName, DeviceName


def main(
    runs: Positional[tuple[Path, ...]],
    json: bool = False,
    out: Path | None = None,
    data: Path | None = None,
    resolution: int | None = None,
    lpips: bool = False,
    overwrite: bool = False,
    device: DeviceName = "auto",
    backend: BackendName = "auto",
) -> int:
    """Put runs side by side: scores, curves, pictures, and the settings that differ.

    Args:
        runs: Two or more run folders.
        json: Print the figures as JSON.
        out: The page to write. By default compare.html, in the first run's eval folder.
        data: Where the capture is now, if it has moved.
        resolution: Score at this many pixels on the longer side.
        lpips: Download LPIPS's weights, 0.6 GB. Once they are here, only --no-lpips leaves it out.
        overwrite: Replace --out.
        device: auto takes an NVIDIA GPU if there is one.
        backend: Whose kernels to use on a GPU; auto means our own.
    """
    from impasto.api import compare
    from impasto.cli.progress import ProgressDisplay

    with closing(ProgressDisplay()) as display:
        comparison = compare(
            runs,
            out=out,
            data=data,
            resolution=resolution,
            lpips=lpips if was_typed("lpips") else None,
            overwrite=overwrite,
            device=device,
            backend=backend,
            listener=display,
        )
    if json:
        report_json(comparison.to_json())
        return 0
    _print_table(comparison.table())
    report("")
    if differing := comparison.differences.items():
        rows = ([key, *map(dumps, values)] for key, values in differing)
        _print_table([["Setting", *map(str, runs)], *rows])
    else:
        report("Their settings are the same.")
    report(f"Curves and pictures: {comparison.page}")
    return 0


def _print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        report("  ".join(map(str.ljust, row, widths)).rstrip())
