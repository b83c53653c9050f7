"""The SOG that looks most like its teacher within a size."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

from impasto.splat.compression import rounding
from impasto.splat.compression.fitting import Fit
from impasto.splat.compression.sh_palette import ShMetric, with_palette
from impasto.splat.compression.teacher import Curvature
from impasto.splat.formats.palette import centres_of
from impasto.splat.formats.sog_reader import quats_of
from impasto.splat.formats.sog_writer import Palette, Quantised, zipped

# A Gaussian's SH take more bits where it is seen from a wide spread of directions.
BITS_WITHOUT_SH, BITS_FOR_SH, BITS_FOR_SPREAD = 70, 5, 45
HEADER_BYTES = 4000
# The palette's entries start with this share of the size, or with more where Gaussians have more.
LEAST_FOR_SH, SPARE_FOR_SH = 0.1, 0.5


class SogFit(Fit[Quantised]):
    _labels: Tensor | None = None

    def count(self, degree: int) -> int:
        for_sh = BITS_FOR_SH + BITS_FOR_SPREAD * self._teacher.spread if degree else 0
        return max(1, int(8 * (self._limit - HEADER_BYTES) / (BITS_WITHOUT_SH + for_sh)))

    def _choose_sh(self, curvature: Curvature, *, staged: bool) -> None:
        student, limit, self._labels = self.student, self._limit, None
        if student.sh.shape[1] == 1:
            return
        spare = limit - len(student.means) * BITS_WITHOUT_SH / 8
        for_sh = max(LEAST_FOR_SH * limit, SPARE_FOR_SH * spare)
        self._filled(0.85, min(0.8 * limit, limit - for_sh))
        metric = ShMetric.of(student, curvature.eyes, curvature.colours)
        # Long fine-tuning makes up for much of a palette's error, so its bits are worth less.
        price, rounds = (2 * self._price, 3) if staged else (self._price / 2, 1)
        sh, labels = with_palette(student.sh, metric, 8 * for_sh, price, rounds)
        self.student, self._weights = student._replace(sh=sh), metric.weights.sqrt()
        self._labels = labels if sh.shape[1] > 1 else None
        self._of_entries = labels.bincount(metric.matrices.diagonal(0, 1, 2).mean(dim=1))

    def _rounded(self, price: float) -> Quantised:
        given, unit = (self.student, self._curvature, price), self._unit
        means, quats, scales = map(self._frozen.get, ("means", "quats", "log_scales"))
        colours, alphas = rounding.paint(*given)
        return Quantised(
            positions=means.positions if means else rounding.positions(*given, unit),
            quats=quats.quats if quats else rounding.turns(*given),
            scales=scales.scales if scales else rounding.scales(*given, unit),
            palette=scales.palette if scales else self._palette(price),
            colours=colours,
            alphas=alphas,
            antialiased=self._teacher.renderer.antialiased,
        )

    def _encoded(self, rounded: Quantised) -> bytes:
        return zipped(rounded)

    def _adopt(self, name: str, rounded: Quantised) -> None:
        student = self.student
        if name == "means":
            student.means[:] = torch.from_numpy(self._unit * rounded.positions.values)
        elif name == "quats":
            student.quats[:] = torch.from_numpy(quats_of(rounded.quats.astype(int), 2))
        else:
            student.log_scales[:] = torch.from_numpy(rounded.scales.values + np.log(self._unit))
            if (palette := rounded.palette) is not None:
                student.sh[:, 1:] = torch.from_numpy(palette.entries.values[palette.labels])

    def _tie(self) -> Callable[[Tensor], None] | None:
        if self._labels is None or "log_scales" in self._frozen:
            return None
        device = self._teacher.whole.means.device
        labels, weights = self._labels.to(device), self._weights.to(device)
        return partial(_tie, labels, weights, len(self._of_entries))

    def _palette(self, price: float) -> Palette | None:
        if self._labels is None:
            return None
        entries = rounding.entries(
            _entries(self._labels, self._weights, len(self._of_entries), self.student.sh),
            self._of_entries,
            price,
        )
        return Palette(entries, self._labels.numpy(force=True))


def _entries(labels: Tensor, weights: Tensor, count: int, sh: Tensor) -> Tensor:
    return centres_of(sh[:, 1:].flatten(1), weights, labels, count).view(count, -1, 3)


def _tie(labels: Tensor, weights: Tensor, count: int, sh: Tensor) -> None:
    sh[:, 1:] = _entries(labels, weights, count, sh)[labels]
