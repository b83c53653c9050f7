from contextlib import closing
from itertools import count
from pathlib import Path

from impasto.cli import evaluate, export
from impasto.cli.console import INTERRUPTED, command, report, say


def main(out: Path | None = None, time_budget: float = 60.0, resolution: int = 400) -> int:
    """Make the built-in capture, train on it, score it and export it.

    Args:
        out: A new folder for the capture, the run and the PLY. By default runs/demo, or the next
            free name after it.
        time_budget: Seconds of training.
        resolution: Width of the photos in pixels.
    """
    from impasto.api import demo
    from impasto.cli.progress import ProgressDisplay

    if out is None:
        names = ("demo" if n == 1 else f"demo-{n}" for n in count(1))
        out = next(path for name in names if not (path := Path("runs", name)).exists())
    say(f"Ray-tracing a still life into {out} ...")
    with closing(ProgressDisplay()) as display:
        result = demo(out, time_budget=time_budget, resolution=resolution, listener=display)
    if result.evaluation is None or result.exported is None:
        again = command("train", result.capture, "--out", result.trained.folder, "--resume")
        report(f"Stopped and saved. To finish: {again}")
        return INTERRUPTED
    evaluate.summarise(result.evaluation)
    export.summarise(result.exported)
    return 0
