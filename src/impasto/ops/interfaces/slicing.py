"""The kernels of 4D Gaussians."""

from typing import Protocol

from torch import Tensor

from impasto.core.gaussians import (
    FactoredGaussians,
    MovingGaussians,
    Sliced,
)


class SlicingKernels(Protocol):
    def slice(self, moving: MovingGaussians, time: float) -> Sliced:
        """A row is alive while its opacity is above 1/255. The result shares the SH."""

    def slice_backward(
        self,
        moving: MovingGaussians,
        time: float,
        rows: Tensor,
        d_gaussians: FactoredGaussians,
        d_velocities: Tensor,
    ) -> MovingGaussians:
        """From gradients of the living `rows` alone to theirs, for a loss that sees each factor A
        only as A·Aᵀ."""
