"""Shows training's events: a bar on a terminal, and plain lines when piped."""

import time
from dataclasses import replace
from statistics import fmean

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from impasto.cli.console import messages, report, say
from impasto.train.events import Event, Notice, Serving, Started, Stepped, Working, describe_step

_SECONDS_A_FRAME = 0.25
_SECONDS_A_LINE = 5.0


class ProgressDisplay:
    def __init__(self) -> None:
        columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}")
        self._bar = Progress(*columns, console=messages, auto_refresh=False)
        self._task = self._bar.add_task("", total=1)
        self._interactive = messages.is_interactive
        self._shown = time.monotonic()
        self._losses: list[float] = []
        self._stage = ""

    def close(self) -> None:
        if self._interactive:
            self._bar.stop()

    def __call__(self, event: Event) -> None:
        match event:
            case Notice():
                say(f"Note: {event.text}", style="yellow")
            case Started():
                say(_announcement(event))
                self._shown = time.monotonic()
            case Serving():
                report(f"The viewer is at {event.address} until Ctrl-C.")
            case Working():
                if event.stage != self._stage or self._is_due():
                    self._stage = event.stage
                    self._draw(event.progress, event.stage)
            case Stepped():
                self._show(event)

    def _show(self, event: Stepped) -> None:
        self._losses.append(event.figures["loss"])
        if not self._is_due() and event.progress < 1:
            return
        smoothed = replace(event, figures={**event.figures, "loss": fmean(self._losses)})
        self._losses = []
        self._draw(event.progress, "  ".join(describe_step(smoothed)))

    def _is_due(self) -> bool:
        pause = _SECONDS_A_FRAME if self._interactive else _SECONDS_A_LINE
        return time.monotonic() - self._shown >= pause

    def _draw(self, progress: float, text: str) -> None:
        self._shown = time.monotonic()
        if self._interactive:
            self._bar.start()
            self._bar.update(self._task, completed=progress, description=text, refresh=True)
        else:
            say(f"{progress:4.0%}  {text}")


def _announcement(event: Started) -> str:
    plan = event.plan
    length = f"{plan.steps:,} steps" if plan.seconds is None else f"{plan.seconds:g} s"
    verb = f"Resuming at step {event.step:,}" if event.step else "Training"
    held_out = f" ({event.test_views} more held out)" if event.test_views else ""
    model = {None: "no cap on Gaussians", 0: "a radiance field"}.get(plan.max_gaussians)
    model = model or f"up to {plan.max_gaussians:,} Gaussians"
    workers = f" in {event.workers} workers" if event.workers > 1 else ""
    return (
        f"{verb} on {event.train_views} photos{held_out} at {event.width}×{event.height}, with "
        f"{model}, for {length}, using {event.kernels}{workers}."
    )
