"""Progress from 0 to 1, by steps or by the clock."""

import math
import time

from impasto.core.config import Plan
from impasto.core.errors import ImpastoError
from impasto.run.checkpoints import Position

# What the clock keeps back for the last checkpoint and the interpreter's exit.
_EXIT_SECONDS = 0.5
_SAVE_SECONDS_A_GAUSSIAN = 2e-6
LEAST_SHARE = 0.1  # of the time that is to go, which steps get however long loading has taken


def _reserve(plan: Plan, workers: int) -> float:
    return _EXIT_SECONDS + _SAVE_SECONDS_A_GAUSSIAN * (plan.max_gaussians or 0) / workers


def require_time_to_train(plan: Plan, began: float, workers: int) -> None:
    """Of a new run that has loaded its capture."""
    overhead = time.monotonic() - began + _reserve(plan, workers)
    if plan.seconds is not None and overhead > (1 - LEAST_SHARE) * plan.seconds:
        raise ImpastoError(
            f"Loading and saving take {overhead:.1f} s here, which leaves next to nothing of the "
            f"{plan.seconds:g} s budget to train in. Give --time-budget {math.ceil(3 * overhead)} "
            "or more, or use --steps."
        )


class Budget:
    """The rest of a run from `start`, for a command that began at the clock reading `began`.

    With None, its seconds count from the end of the first step, which may have to compile kernels.
    """

    def __init__(self, plan: Plan, start: Position, began: float | None, workers: int = 1) -> None:
        self._steps = plan.steps
        self._start = start
        self._opened, self._running = time.monotonic(), began is not None
        self.deadline: float | None = None
        if plan.seconds is not None:
            left = plan.seconds * (1 - start.progress)
            latest = (
                self._opened + left if began is None else began + left - _reserve(plan, workers)
            )
            self.deadline = max(latest, self._opened + LEAST_SHARE * left)

    def postpone(self, seconds: float) -> None:
        """Time that training was paused for does not count."""
        self._opened += seconds
        if self.deadline is not None:
            self.deadline += seconds

    def position(self, step: int) -> Position:
        if self.deadline is None:
            assert self._steps is not None
            return Position(step, step / self._steps)
        now = time.monotonic()
        if not self._running:
            self.postpone(now - self._opened)
            self._running = step > self._start.step
        if now >= self.deadline:
            return Position(step, 1.0)
        used = (now - self._opened) / (self.deadline - self._opened)
        return Position(step, self._start.progress + (1 - self._start.progress) * used)

    def seconds_left(self, step: int, seconds_a_step: float) -> float:
        if self.deadline is None:
            assert self._steps is not None
            return (self._steps - step) * seconds_a_step
        return max(0.0, self.deadline - time.monotonic())
