"""Times work on the GPU, in milliseconds."""

import time
from collections import defaultdict
from collections.abc import Callable
from itertools import pairwise
from statistics import median

import torch

Mark = Callable[[str], None]  # says that the stage of this name has been queued
Step = Callable[[Mark], object]


def unmarked(stage: str) -> None:
    pass


def by_events(step: Step, warm_up: int, repeats: int) -> dict[str, float]:
    """Each stage's median. The host never waits for a mark, so it keeps ahead as in training."""
    for _ in range(warm_up):
        step(unmarked)
    marks = []

    def mark(stage: str) -> None:
        marks.append((stage, torch.cuda.Event(enable_timing=True)))
        marks[-1][1].record()

    mark("")
    for _ in range(repeats):
        step(mark)
    torch.cuda.synchronize()
    times = defaultdict(list)
    for (_, start), (stage, end) in pairwise(marks):
        times[stage].append(start.elapsed_time(end))
    return {stage: median(each) for stage, each in times.items()}


def by_clock(step: Step, warm_up: int, repeats: int) -> float:
    """The mean of steps in a row, from an idle GPU until it is idle again."""
    for _ in range(warm_up):
        step(unmarked)
    began = now()
    for _ in range(repeats):
        step(unmarked)
    return (now() - began) / repeats


def now() -> float:
    torch.cuda.synchronize()
    return 1000 * time.perf_counter()
