"""Fine-tuning with a file's quantisation in the loop.

One price, the squared error that a bit is worth, sets the SH degree and every step of rounding.
After each loss, what is still free is fine-tuned to make up for it.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np
from torch import Tensor

from impasto.core.gaussians import Gaussians, on_device, sh_degree_of, take_rows
from impasto.splat.compression import rounding
from impasto.splat.compression.finetune import EVERYTHING, finetuned
from impasto.splat.compression.teacher import Curvature, Teacher
from impasto.splat.config import OptimizerConfig
from impasto.splat.formats import quantising as q

FREE = 0.33  # of the steps, which come before any rounding
# The shares of the steps after each attribute is frozen. The varying SH go with the scales.
STAGES = (("means", 0.35), ("quats", 0.23), ("log_scales", 0.09))
STAGED_FROM = 600  # steps; a shorter run rounds all at once, at the end
CURVATURE_VIEWS = 80
FULL_RATES_FROM = 2000  # steps; near its best, a short run at high rates only adds noise
FULL = 0.985  # of the size
_RATES_OF = {"means": ["means_lr"], "quats": ["quats_lr"], "log_scales": ["scales_lr", "shN_lr"]}
_SHRINKING = 0.14  # size falls as about this power of the price

Rounded = TypeVar("Rounded")


@dataclass(frozen=True)
class SizedFile:
    content: bytes
    count: int
    degree: int


class Fit(ABC, Generic[Rounded]):
    """A student whose attributes take a file's own values one by one, and then keep them."""

    student: Gaussians  # on the CPU, since only fine-tuning is the device's work

    def __init__(self, teacher: Teacher, limit: int, unit: float) -> None:
        """The file counts `unit` as one."""
        self._teacher, self._limit, self._unit = teacher, limit, unit

    @abstractmethod
    def count(self, degree: int) -> int:
        """Of Gaussians, at which a greater count and finer rounding are worth about the same."""

    def run(
        self, student: Gaussians, steps: int, report: Callable[[float], None]
    ) -> SizedFile | None:
        """None if so many Gaussians cannot fit."""
        teacher, staged, done = self._teacher, steps >= STAGED_FROM, FREE
        if student.sh.shape != teacher.whole.sh.shape:
            student = finetuned(student, teacher, round(FREE * steps), _rates(steps))
        report(done)
        student = rounding.canonical(take_rows(student, q.space_order(student)))
        found = teacher.curvature(student, round(CURVATURE_VIEWS / max(0.5, teacher.share_in_view)))
        self.student, self._curvature = on_device(student, "cpu"), found.parameters
        self._price = 2e-5 / self._limit
        self._frozen: dict[str, Rounded] = {}  # the file from which each attribute has its values
        self._choose_sh(found, staged=staged)
        for name, share in STAGES if staged else [(None, 1 - FREE)]:
            if name is not None:
                self._frozen[name] = self._filled(0.98 if name == STAGES[-1][0] else 0.96)[0]
                self._adopt(name, self._frozen[name])
            self._finetune(round(share * steps))
            report(done := min(1, done + share))
        content = self._filled(FULL)[1]
        made = SizedFile(content, len(self.student.means), sh_degree_of(self.student))
        return made if len(content) <= self._limit else None

    @abstractmethod
    def _choose_sh(self, curvature: Curvature, *, staged: bool) -> None:
        """Give the student the SH degree, and any other constraint, that its bits are worth."""

    @abstractmethod
    def _rounded(self, price: float) -> Rounded:
        """The student, with the values that are frozen as they were."""

    @abstractmethod
    def _encoded(self, rounded: Rounded) -> bytes: ...

    @abstractmethod
    def _adopt(self, name: str, rounded: Rounded) -> None:
        """Give the student that attribute's rounded values."""

    def _tie(self) -> Callable[[Tensor], None] | None:
        """As `finetuned` takes it."""
        return None

    def _finetune(self, steps: int) -> None:
        stopped: dict[str, Any] = {rate: 0.0 for name in self._frozen for rate in _RATES_OF[name]}
        student = on_device(self.student, self._teacher.whole.means.device)
        config = replace(_rates(steps), **stopped)
        tuned = finetuned(student, self._teacher, steps, config, self._tie())
        self.student = on_device(tuned, "cpu")

    def _filled(self, full: float, limit: float | None = None) -> tuple[Rounded, bytes]:
        """The fullest that fits of a few tries, or else the smallest. It sets the price."""
        limit, price = limit or self._limit, self._price
        power = _SHRINKING * (1 - sum(len(_RATES_OF[name]) for name in self._frozen) / 5)
        tries: list[tuple[float, Rounded, bytes]] = []
        while len(tries) < (3 if any(len(t[2]) <= limit for t in tries) else 8):
            tries.append((price, made := self._rounded(price), content := self._encoded(made)))
            if full * limit <= len(content) <= limit:
                break
            if len(tries) > 1 and tries[-2][0] != price:
                slope = np.log(len(tries[-2][2]) / len(content)) / np.log(price / tries[-2][0])
                power = float(np.clip(slope, max(0.01, power / 2), 2 * power))
            excess = 2 * len(content) / ((1 + full) * limit)
            price *= float(np.clip(excess, 100**-power, 100**power) ** (1 / power))
        self._price, made, content = min(
            tries, key=lambda t: (len(t[2]) > limit, abs(len(t[2]) - limit))
        )
        return made, content


def _rates(steps: int) -> OptimizerConfig:
    return EVERYTHING.scaled(min(1.0, steps / FULL_RATES_FROM) ** 0.5)
