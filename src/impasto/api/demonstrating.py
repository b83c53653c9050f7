"""`impasto demo`."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from impasto.api.evaluating import evaluate
from impasto.api.exporting import export
from impasto.api.training import Trained, train
from impasto.core.errors import ImpastoError
from impasto.core.options import TrainOptions
from impasto.data.demo.make import make_demo_capture
from impasto.export.splat_file import Exported
from impasto.train.evaluation import Evaluation
from impasto.train.events import Listener, ignore


@dataclass(frozen=True)
class Demo:
    capture: Path
    trained: Trained
    evaluation: Evaluation | None  # these two are None if training was stopped
    exported: Exported | None


def demo(
    out: str | PathLike[str],
    *,
    time_budget: float = 60.0,
    resolution: int = 400,
    listener: Listener = ignore,
) -> Demo:
    """Ray-trace the built-in capture into the new folder `out`, then train, score and export it."""
    folder = Path(out)
    options = TrainOptions(time_budget=time_budget, resolution=resolution, test_every=8)
    if folder.exists() and not (folder.is_dir() and not any(folder.iterdir())):
        raise ImpastoError(f"{folder} exists and is not empty. Choose another --out.")
    capture = folder / "capture"
    make_demo_capture(capture, width=resolution, height=resolution * 3 // 4)
    trained = train(capture, folder / "run", options, listener=listener)
    if not trained.finished:
        return Demo(capture, trained, None, None)
    return Demo(
        capture, trained, evaluate(trained.folder), export(trained.folder, folder / "demo.ply")
    )
