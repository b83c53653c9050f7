from contextlib import closing
from itertools import count
from pathlib import Path

from impasto.cli import evaluate, export
from impasto.cli import view as viewing
from impasto.cli.console import INTERRUPTED, command, is_attended, report, say
from impasto.core.options import MethodName, ServerOptions


def main(
    server: ServerOptions,
    out: Path | None = None,
    time_budget: float = 60.0,
    resolution: int | None = None,
    view: bool = True,
    method: MethodName = "splat",
) -> int:
    """Make the built-in capture, train on it, score it, export it and open the viewer.

    Args:
        out: A new folder for the capture, the run and the export. By default runs/demo, or the next
            free name after it.
        time_budget: Seconds of training.
        resolution: Width of the photos in pixels. By default 400, or 320 if the scene moves.
        view: End in the viewer, if there is a terminal.
        method: With dynamic, things on the table move, and thirteen cameras film them. With nerf,
            it trains a radiance field.
    """
    from impasto.api import demo
    from impasto.cli.progress import ProgressDisplay

    if out is None:
        names = ("demo" if n == 1 else f"demo-{n}" for n in count(1))
        out = next(path for name in names if not (path := Path("runs", name)).exists())
    say(f"Ray-tracing a still life into {out} ...")
    with closing(ProgressDisplay()) as display:
        result = demo(
            out, time_budget=time_budget, resolution=resolution, method=method, listener=display
        )
    if result.evaluation is None or result.exported is None:
        again = command("train", result.capture, "--out", result.trained.folder, "--resume")
        report(f"Stopped and saved. To finish: {again}")
        return INTERRUPTED
    evaluate.summarise(result.evaluation)
    export.summarise(result.exported)
    if view and is_attended():
        return viewing.main(result.trained.folder, server)
    report(f"To fly through it: {command('view', result.trained.folder)}")
    return 0
