"""The kernels of surfaces."""

from typing import Protocol

from torch import Tensor

from impasto.core.arrays.splats import RasterSettings, Tiles
from impasto.core.gaussians import AnyGaussians, Gaussians


class SurfaceKernels(Protocol):
    def project_planes(
        self, gaussians: AnyGaussians, raster: RasterSettings, rows: Tensor
    ) -> Tensor:
        """[V, 4]: each row's unit normal n and distance d, with n·x + d = 0 in the camera's
        coordinates. The normal is along Σ⁻¹·(eye − mean), so d is never negative."""

    def project_planes_backward_add(
        self,
        gaussians: Gaussians,
        raster: RasterSettings,
        rows: Tensor,
        d_planes: Tensor,
        gradients: Gaussians,
    ) -> None:
        """To `gradients`, which has a row for each of `rows`."""

    def median_splats(self, splats: Tensor, tiles: Tiles) -> Tensor:
        """int32 [H, W]: the splat that takes each pixel's light below a half, or −1."""
