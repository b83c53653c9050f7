"""The kernels of SteepGS."""

from typing import Protocol

from torch import Tensor

from impasto.core.arrays.splats import Projected, RasterSettings


class SplittingKernels(Protocol):
    def splitting_add(
        self,
        means: Tensor,
        raster: RasterSettings,
        visible: Projected,
        d_splats: Tensor,
        totals: Tensor,
    ) -> None:
        """Add one view's Σ ∂L/∂α · ∇²α, the Hessian being by the mean, to `totals` [N, 6]."""

    def least_eigenpairs(self, matrices: Tensor) -> Tensor:
        """[N, 4]: the least eigenvalue of each symmetric matrix [N, 6], then its unit vector."""
