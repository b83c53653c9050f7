from contextlib import closing
from json import dumps
from pathlib import Path
from typing import TYPE_CHECKING

from tyro.conf import Positional

from impasto.cli.console import report
from impasto.core.options import BackendName, DeviceName

if TYPE_CHECKING:
    from impasto.train.evaluation.scores import Evaluation


def main(
    run: Positional[Path],
    json: bool = False,
    data: Path | None = None,
    resolution: int | None = None,
    keep: float | None = None,
    sheets: bool = True,
    device: DeviceName = "auto",
    backend: BackendName = "auto",
) -> int:
    """Score a run on the photos that it held out.

    Args:
        run: The run folder.
        json: Print the figures as JSON.
        data: Where the capture is now, if it has moved.
        resolution: Score at this many pixels on the longer side.
        keep: Score only this fraction of the Gaussians, as `export --keep` takes them.
        sheets: Write a photo, render and error sheet for each view into the run folder.
        device: auto takes an NVIDIA GPU if there is one.
        backend: Whose kernels to use on a GPU; auto means our own.
    """
    from impasto.api import evaluate
    from impasto.cli.progress import ProgressDisplay

    with closing(ProgressDisplay()) as display:
        evaluation = evaluate(
            run,
            data=data,
            resolution=resolution,
            keep=keep,
            sheets=sheets,
            device=device,
            backend=backend,
            listener=display,
        )
    if json:
        report(dumps(evaluation.to_json()))
        return 0
    report(" PSNR    SSIM  size       view")
    for view in evaluation.per_view:
        size = f"{view.width}×{view.height}"
        report(f"{view.psnr:5.2f}  {view.ssim:.4f}  {size:9}  {view.name}")
    summarise(evaluation)
    return 0


def summarise(evaluation: "Evaluation") -> None:
    held_out = evaluation.split == "test"
    views = "held-out views" if held_out else "training views (the run held none out)"
    count = "" if evaluation.gaussians is None else f", with {evaluation.gaussians:,} Gaussians"
    report(
        f"PSNR {evaluation.psnr:.2f} dB, SSIM {evaluation.ssim:.4f} on "
        f"{len(evaluation.per_view)} {views}{count}."
    )
    if evaluation.sheets is not None:
        report(f"Photo, render and error sheets: {evaluation.sheets}")
