"""One iteration: a damped solve for each batch of photos, their merger, and a line search."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from impasto.splat.config import LmConfig
from impasto.splat.lm.problem import Problem
from impasto.splat.lm.vectors import Work, conjugate_gradients, joined, parted

LEAST_GAIN = 1e-5  # of what the model promised
BACKTRACKING, MOST_TRIES = 0.7, 3
_LEAST_PASSES = 3  # over a photo: for its gradient, its diagonal and one product


class Damping(NamedTuple):
    """Nielsen's rule for the damping λ."""

    damping: float
    growth: float = 2.0  # of the damping, at the next failure

    def after(self, gain: float, limits: tuple[float, float]) -> "Damping":
        accepted = gain > LEAST_GAIN
        factor = max(1 / 3, 1 - (2 * min(gain, 1) - 1) ** 3) if accepted else self.growth
        damping = min(max(self.damping * factor, limits[0]), limits[1])
        return Damping(damping, 2.0 if accepted else min(2 * self.growth, limits[1]))


class Outcome(NamedTuple):
    parameters: Tensor | None  # None if the step was rejected
    gain: float  # ρ: the fall in cost, over the fall that the model promised


def iterate(
    problem: Problem,
    photos: Sequence[int],
    config: LmConfig,
    damping: float,
    constrain: Callable[[Tensor], None],
    passes_left: Callable[[], float],
) -> Work[Outcome]:
    """It leaves the Gaussians alone, and shortens itself to end within `passes_left`.

    With no time to solve for every photo, it leaves out those that it checks first, so that a step
    which suits only the others is rejected.
    """
    searching = 2 + MOST_TRIES  # passes over a checked photo, with one to spare
    most = min(len(photos), passes_left() / (_LEAST_PASSES + searching * config.checked_share))
    checked = photos[-max(1, round(config.checked_share * most)) :]
    reserve = searching * len(checked)
    affordable = (passes_left() - reserve) / _LEAST_PASSES
    solved = sorted(photos[: int(min(len(photos), max(1, affordable)))])
    count = -(-len(solved) // config.batch_views)
    batches = [solved[first::count] for first in range(count)]
    step = yield from merged_step(
        problem, batches, config, damping, lambda: passes_left() - reserve
    )
    return (yield from line_search(problem, step, checked, constrain))


def merged_step(
    problem: Problem,
    batches: Sequence[Sequence[int]],
    config: LmConfig,
    damping: float,
    passes_left: Callable[[], float],
) -> Work[Tensor]:
    """Each batch has its say on a parameter in proportion to its diagonal."""
    step, total = yield from _solved(problem, batches[0], config, damping, passes_left)
    step *= total
    for batch in batches[1:]:
        if passes_left() < _LEAST_PASSES * len(batch):
            break
        part, diagonal = yield from _solved(problem, batch, config, damping, passes_left)
        step.addcmul_(part, diagonal)
        total += diagonal
    return step.div_(total.clamp_(min=torch.finfo(total.dtype).tiny))


def _solved(
    problem: Problem,
    batch: Sequence[int],
    config: LmConfig,
    damping: float,
    passes_left: Callable[[], float],
) -> Work[tuple[Tensor, Tensor]]:
    """Δ from (H + λD)·Δ = −g, and the diagonal of H."""
    gradient, diagonal, product = yield from problem.linearised(batch)
    dampers = diagonal.clamp_(min=0).clone()
    for kind in parted(dampers, problem.gaussians):
        kind += config.floor * kind.mean() + 1e-20
    dampers *= damping

    def damped(vector: Tensor) -> Work[Tensor]:
        return (yield from product(vector)).addcmul_(dampers, vector)

    def go_on(done: int) -> bool:
        return done < config.solver_steps and (done == 0 or passes_left() >= len(batch))

    step = yield from conjugate_gradients(
        damped, gradient.neg_(), diagonal + dampers, go_on, config.tolerance
    )
    return step, diagonal


def line_search(
    problem: Problem, step: Tensor, photos: Sequence[int], constrain: Callable[[Tensor], None]
) -> Work[Outcome]:
    """From the whole step, shorter and shorter until the cost stops falling."""
    before, slope, curvature = yield from problem.along(step, photos)
    best, least = Outcome(None, 0.0), before
    for length in (BACKTRACKING**tries for tries in range(MOST_TRIES)):
        candidate = joined(problem.gaussians).add_(step, alpha=length)
        constrain(candidate)
        cost = yield from problem.cost(candidate, photos)
        promised = -length * (slope + length * curvature / 2)
        if cost < least and promised > 0 and before - cost > LEAST_GAIN * promised:
            best, least = Outcome(candidate, (before - cost) / promised), cost
        elif best.parameters is not None:
            break
    return best
