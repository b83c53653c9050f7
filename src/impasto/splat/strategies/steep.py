"""Steepest density control (Wang et al., 2025).

Moving two halves of a Gaussian to ±δ changes the loss by δᵀSδ/2, where S is its splitting matrix.
Here δ is measured in the Gaussian's own standard deviations, so that the least eigenvalue is the
gain of a real split, and can rank Gaussians of any size against each other.
"""

from torch import Tensor

from impasto.core.arrays.splats import SPLITTING_WIDTH, Projected, RasterSettings
from impasto.core.files.schema import Positive
from impasto.ops.reference.methods import packed, unpacked
from impasto.ops.reference.projection import factored
from impasto.splat.render.renderer import Frame
from impasto.splat.strategies.classic import ClassicStrategy


class SteepStrategy(ClassicStrategy):
    name = "steep"
    needs = frozenset({"absgrad", "cap", "still", "splitting_matrix"})

    # In the weight of a draw. S vanishes as scales and opacities converge, so alone it is noisy.
    gain_power: Positive = 0.3
    absgrad_power: Positive = 2.0

    def observe(self, frame: Frame, d_splats: Tensor) -> None:
        totals, means = self.table.buffer("splitting", SPLITTING_WIDTH), self.table.gaussians.means
        raster, visible = RasterSettings(frame.camera, 0, 0), Projected(frame.rows, frame.splats)
        self.context.setup.kernels.splitting_add(means, raster, visible, d_splats, totals)
        super().observe(frame, d_splats)

    def _proposals(self) -> tuple[Tensor, Tensor]:
        totals = self.table.buffer("splitting", SPLITTING_WIDTH)
        factors = factored(self.table.gaussians).factors
        matrices = packed(factors.mT @ unpacked(totals) @ factors)
        pairs = self.context.setup.kernels.least_eigenpairs(matrices)
        totals.zero_()
        gains = pairs[:, 0].neg().clamp_(min=0)
        return gains**self.gain_power * self._take_absgrad() ** self.absgrad_power, pairs[:, 1:]
