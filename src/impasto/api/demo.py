"""`impasto demo`."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from impasto.api.evaluate import evaluate
from impasto.api.export import export, export_field
from impasto.api.train import Trained, train
from impasto.core.errors import ImpastoError
from impasto.core.options import MethodName, TrainOptions
from impasto.demo.moving_capture import make_moving_capture
from impasto.demo.still_capture import make_demo_capture
from impasto.export.field_file import ExportedField
from impasto.export.splat_file import Exported
from impasto.train.evaluation.scores import Evaluation
from impasto.train.events import Listener, ignore


@dataclass(frozen=True)
class Demo:
    capture: Path
    trained: Trained
    evaluation: Evaluation | None  # these two are None if training was stopped
    exported: Exported | ExportedField | None


def demo(
    out: str | PathLike[str],
    *,
    time_budget: float = 60.0,
    resolution: int | None = None,
    method: MethodName = "splat",
    listener: Listener = ignore,
) -> Demo:
    """Ray-trace the built-in capture into the new folder `out`, then train, score and export it."""
    folder = Path(out)
    moving = method == "dynamic"
    width = (320 if moving else 400) if resolution is None else resolution
    held_out = None if moving else 8
    options = TrainOptions(
        method=method, time_budget=time_budget, resolution=width, test_every=held_out
    )
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise ImpastoError(f"{folder} exists and is not empty. Choose another --out.")
    capture = folder / "capture"
    make = make_moving_capture if moving else make_demo_capture
    make(capture, width=width, height=width * 3 // 4)
    trained = train(capture, folder / "run", options, listener=listener)
    if not trained.finished:
        return Demo(capture, trained, None, None)
    evaluation = evaluate(trained.folder, lpips=False)
    if method == "nerf":
        return Demo(
            capture, trained, evaluation, export_field(trained.folder, folder / "demo.nerf")
        )
    file = folder / ("demo.i4d" if moving else "demo.ply")
    return Demo(capture, trained, evaluation, export(trained.folder, file))
