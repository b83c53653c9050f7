"""Steepest density control (Wang et al., 2025).

Moving two halves of a Gaussian to ±δ changes the loss by δᵀSδ/2, where S is its splitting matrix.
Here δ is measured in the Gaussian's own standard deviations, so that the least eigenvalue is the
gain of a real split, and can rank Gaussians of any size against each other.
"""

from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.splats import SPLITTING_WIDTH, Projected, RasterSettings
from impasto.ops.reference.methods import packed, unpacked
from impasto.ops.reference.projection import factored
from impasto.splat.strategies.classic import ClassicStrategy

# In the weight of a draw. S vanishes as scales and opacities converge, so alone it is mostly noise.
GAIN_POWER, PULL_POWER = 0.3, 2.0


class SteepStrategy(ClassicStrategy):
    def observe(self, camera: Camera, visible: Projected, d_splats: Tensor) -> None:
        totals, means = self.table.buffer("splitting", SPLITTING_WIDTH), self.table.gaussians.means
        self.kernels.splitting_add(means, RasterSettings(camera, 0, 0), visible, d_splats, totals)
        super().observe(camera, visible, d_splats)

    def _proposals(self) -> tuple[Tensor, Tensor]:
        totals = self.table.buffer("splitting", SPLITTING_WIDTH)
        factors = factored(self.table.gaussians).factors
        pairs = self.kernels.least_eigenpairs(packed(factors.mT @ unpacked(totals) @ factors))
        totals.zero_()
        gains = pairs[:, 0].neg().clamp_(min=0)
        return gains**GAIN_POWER * self._take_pull() ** PULL_POWER, pairs[:, 1:]
