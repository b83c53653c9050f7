"""Shows training's events: a bar on a terminal, and plain lines when piped."""

import time

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn

from impasto.cli.console import duration, messages, say
from impasto.train.events import Event, Notice, Started, Stepped, Working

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
        text = f"{duration(event.seconds_left)} left  step {event.step:,}"
        text += f"  loss {sum(self._losses) / len(self._losses):.4f}"
        if "gaussians" in event.figures:
            text += f"  {event.figures['gaussians']:,.0f} Gaussians"
        self._losses = []
        self._draw(event.progress, text)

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
    return (
        f"{verb} on {event.train_views} photos{held_out} at {event.width}×{event.height}, with up "
        f"to {plan.max_gaussians:,} Gaussians, for {length} in all, using {event.kernels}."
    )
