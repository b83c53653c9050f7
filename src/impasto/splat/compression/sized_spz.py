"""The SPZ that looks most like its teacher within a size.

gzip gives all the bytes of a stream one Huffman code, so the columns of an attribute share their
levels. SH have no palette: most are rounded to zero, and runs of zeros cost almost nothing.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from impasto.core.gaussians import SH_CONSTANT, Gaussians
from impasto.core.options import SpzAxes
from impasto.splat.compression import rounding
from impasto.splat.compression.fitting import Fit
from impasto.splat.compression.sh_palette import ShMetric
from impasto.splat.compression.teacher import Curvature, Teacher
from impasto.splat.formats import quantising as q
from impasto.splat.formats import spz
from impasto.splat.formats.file import Packing, SplatFile

# A Gaussian's SH take more bits where it is seen from a wide spread of directions.
BITS_WITHOUT_SH, BITS_FOR_SH, BITS_FOR_SPREAD = 100, 15, 60
HEADER_BYTES = 400
FINER = 2  # than the best uniform step, for the positions and turns that matter most
SH_COARSER = 1.5
_COARSEST_SH, _COARSEST_TURN = 32, 128


class _Grid(NamedTuple):
    """Gaussians, in the scene's units, whose values are all among the file's."""

    gaussians: Gaussians
    position_step: float  # in the file's units


class SpzFit(Fit[_Grid]):
    def __init__(self, teacher: Teacher, limit: int, unit: float, axes: SpzAxes = "rub") -> None:
        super().__init__(teacher, limit, unit)
        self._packing = Packing(spz_axes=axes)

    def count(self, degree: int) -> int:
        for_sh = BITS_FOR_SH + BITS_FOR_SPREAD * self._teacher.spread if degree else 0
        count = 8 * (self._limit - HEADER_BYTES) / (BITS_WITHOUT_SH + for_sh)
        # The more of the scene that fits, the less a further Gaussian is worth beside finer SH.
        share = min(1, count / len(self._teacher.whole.means)) if degree else 0
        return max(1, int(count / (1 + share * self._teacher.spread)))

    def _choose_sh(self, curvature: Curvature, *, staged: bool) -> None:
        """At the right price, a last band that is nearly all zeros is left out."""
        while (count := self.student.sh.shape[1]) > 1:
            metric = ShMetric.of(self.student, curvature.eyes, curvature.colours)
            self._sh_means = metric.means
            self._sh_factors = torch.linalg.cholesky(
                metric.matrices / metric.weights[:, None, None]
            )
            self._sh_weights = metric.weights
            sh, below = self._filled(0.9)[0].gaussians.sh, (round(count**0.5) - 1) ** 2
            if (sh[:, below:] != 0).float().mean() > 0.01:
                return
            self.student = self.student._replace(sh=self.student.sh[:, :below].contiguous())

    def _rounded(self, price: float) -> _Grid:
        student, curvature = self.student, self._curvature
        means, quats, scales = map(self._frozen.get, ("means", "quats", "log_scales"))
        positions, step = (
            (means.gaussians.means, means.position_step) if means else self._positions(price)
        )
        logs = spz.SCALE_LEVELS * (student.log_scales - np.log(self._unit))
        if not scales:
            logs = _pooled(logs, curvature.log_scales / spz.SCALE_LEVELS**2, price)
        sh = student.sh.clone() if scales or student.sh.shape[1] == 1 else self._sh(price)
        unit = 255 * spz.COLOUR_SCALE  # and a colour of zero falls between two bytes
        sh[:, 0] = (
            _pooled(unit * sh[:, 0] - 0.5, curvature.sh[:, 0] / unit**2, price) + 0.5
        ) / unit
        gaussians = Gaussians(
            positions,
            logs / spz.SCALE_LEVELS + np.log(self._unit),
            quats.gaussians.quats if quats else self._turns(price),
            torch.from_numpy(q.logits_of(rounding.alphas(student, curvature, price) / 255)).float(),
            sh,
        )
        return _Grid(gaussians, step)

    def _encoded(self, rounded: _Grid) -> bytes:
        file = SplatFile(rounded.gaussians, self._teacher.renderer.antialiased)
        order = torch.arange(len(rounded.gaussians.means))
        return spz.encode(
            file.scaled(1 / self._unit), self._packing, order, rounded.position_step, labelled=True
        )

    def _adopt(self, name: str, rounded: _Grid) -> None:
        getattr(self.student, name)[:] = getattr(rounded.gaussians, name)
        if name == "log_scales":
            self.student.sh[:] = rounded.gaussians.sh

    def _positions(self, price: float) -> tuple[Tensor, float]:
        own = rounding.floored(self._curvature.means) * self._unit**2
        means = self.student.means.double().numpy() / self._unit
        step = 2.0 ** -spz.fractional_bits(means, rounding.steps_for(own, price).mean() / FINER)
        levels = _nested(means / step, own * step**2, price, 256)
        return torch.from_numpy(self._unit * step * levels).float(), step

    def _turns(self, price: float) -> Tensor:
        largest, others = q.smallest_three(normalize(self.student.quats).double().numpy())
        own = rounding.turn_curvature(self._curvature) / spz.TURN_LEVELS**2
        finest = 2 ** np.rint(np.log2(rounding.steps_for(own, price).mean() / FINER)).clip(0, 5)
        levels = _nested(
            spz.TURN_LEVELS * others / finest, own * finest**2, price, _COARSEST_TURN / finest
        )
        others = (finest * levels / spz.TURN_LEVELS).clip(-1, 1)
        return torch.from_numpy(q.from_smallest_three(largest, others)).float()

    def _sh(self, price: float) -> Tensor:
        """From the last coefficient to the first, each makes up for the error of those before it,
        in the directions that the Gaussian is seen from (Babai's nearest plane)."""
        factors, sh = self._sh_factors, self.student.sh
        pivots = factors.diagonal(dim1=1, dim2=2)
        own = (self._sh_weights[:, None] * (pivots / spz.SH_LEVELS) ** 2).double().numpy()
        uniform = SH_COARSER * rounding.steps_for(own, price).min()
        step = 2 * float(np.clip(np.rint(uniform / 2), 1, _COARSEST_SH / 2))
        unit, most = step / spz.SH_LEVELS, (spz.SH_LEVELS - 1) // step
        errors = torch.zeros_like(sh[:, 1:])
        for k in reversed(range(errors.shape[1])):
            carried = (factors[:, None, k + 1 :, k] @ errors[:, k + 1 :])[:, 0] / pivots[:, k, None]
            wanted = ((sh[:, 1 + k] + carried) / unit).clamp(-most, most).numpy().ravel()
            levels = rounding.cheapest_levels(wanted, own[:, k].repeat(3) * step**2 / price)
            errors[:, k] = sh[:, 1 + k] - unit * torch.from_numpy(levels).clamp(-most, most).view(
                -1, 3
            )
        constant = sh[:, :1] + self._sh_means[:, None] @ errors / SH_CONSTANT
        return torch.cat([constant, unit * ((sh[:, 1:] - errors) / unit).round()], dim=1)


def _pooled(levels: Tensor, curvature: Tensor, price: float) -> Tensor:
    """Whole numbers, chosen as if all the columns were one."""
    own = rounding.floored(curvature).reshape(-1, 1)
    rounded = rounding.whole_levels(levels.double().numpy().reshape(-1, 1), own, price, 8)
    return torch.from_numpy(rounded).float().view(levels.shape)


def _nested(levels: q.Floats, curvature: q.Floats, price: float, coarsest: float) -> q.Floats:
    """Each on a multiple of the power of two that suits it, which makes round bytes common."""
    steps = rounding.steps_for(curvature[None], price)
    steps = (2 ** np.floor(np.log2(steps))).clip(1, coarsest)
    rounded: q.Floats = steps * np.rint(levels / steps)
    return rounded
