"""The kernels that single methods add to the pipeline, on a GPU. None makes the host wait."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from impasto.core.arrays.codes import CODE_WIDTH, Codes, CosineQuery
from impasto.core.arrays.splats import (
    CURVATURE_WIDTH,
    GRADIENT_WIDTH,
    PLANE_WIDTH,
    SPLAT_WIDTH,
    SPLITTING_WIDTH,
    Layers,
    Projected,
    RasterSettings,
    Tiles,
    check_array,
)
from impasto.core.gaussians import (
    AnyGaussians,
    FactoredGaussians,
    Gaussians,
    MovingGaussians,
    Sliced,
)
from impasto.core.view import Colour
from impasto.cuda.calling import CudaCaller, checked, checked_rows, gaussian_arrays, visible_rows


class CudaMethodKernels(CudaCaller, ABC):
    @abstractmethod
    def blend(
        self, splats: Tensor, tiles: Tiles, background: Colour, *, depth: bool = False
    ) -> Layers: ...

    def project_tangent(
        self, gaussians: Gaussians, raster: RasterSettings, rows: Tensor, changes: Gaussians
    ) -> Tensor:
        result = self._empty(len(rows), SPLAT_WIDTH)
        dense = Gaussians._make(array.contiguous() for array in changes)
        self._over_rows("project_tangent", gaussians, raster, rows, result, SPLAT_WIDTH, dense)
        return result

    def project_backward_add(
        self,
        gaussians: Gaussians,
        raster: RasterSettings,
        rows: Tensor,
        d_splats: Tensor,
        totals: Gaussians,
    ) -> None:
        kernel = "project_backward_add"
        self._over_rows(kernel, gaussians, raster, rows, d_splats, GRADIENT_WIDTH, totals)

    def project_diagonal_add(
        self,
        gaussians: Gaussians,
        raster: RasterSettings,
        rows: Tensor,
        curvatures: Tensor,
        totals: Gaussians,
    ) -> None:
        kernel = "project_diagonal_add"
        self._over_rows(kernel, gaussians, raster, rows, curvatures, CURVATURE_WIDTH, totals)

    def blend_tangent(
        self, splats: Tensor, tiles: Tiles, background: Colour, changes: Tensor
    ) -> Tensor:
        result = self._empty(3, tiles.bottom - tiles.top, tiles.width)
        changes = checked("changes", changes, len(splats), SPLAT_WIDTH)
        self._over_tiles("blend_tangent", splats, tiles, *background, changes, result)
        return result

    def blend_normal(
        self, splats: Tensor, tiles: Tiles, background: Colour, changes: Tensor, weights: Tensor
    ) -> Tensor:
        result = torch.zeros(len(splats), GRADIENT_WIDTH, device=self._device)
        changes = checked("changes", changes, len(splats), SPLAT_WIDTH)
        weights = _colours("weights", weights, tiles)
        self._over_tiles("blend_normal", splats, tiles, *background, changes, weights, result)
        return result

    def blend_curvature(
        self, splats: Tensor, tiles: Tiles, background: Colour, image: Tensor, weights: Tensor
    ) -> Tensor:
        result = torch.zeros(len(splats), CURVATURE_WIDTH, device=self._device)
        planes = _colours("image", image, tiles), _colours("weights", weights, tiles)
        self._over_tiles("blend_curvature", splats, tiles, *planes, result)
        return result

    def splitting_add(
        self,
        means: Tensor,
        raster: RasterSettings,
        visible: Projected,
        d_splats: Tensor,
        totals: Tensor,
    ) -> None:
        length, count = len(means), len(visible.rows)
        check_array("totals", totals, length, SPLITTING_WIDTH)
        self._launch_over(
            "splitting_add",
            count,
            *(checked("means", means, length, 3), length, checked_rows(visible.rows), count),
            raster.values(),
            checked("splats", visible.splats, count, SPLAT_WIDTH),
            checked("d_splats", d_splats, count, GRADIENT_WIDTH),
            totals,
        )

    def least_eigenpairs(self, matrices: Tensor) -> Tensor:
        count, pairs = len(matrices), self._empty(len(matrices), 4)
        matrices = checked("matrices", matrices, count, SPLITTING_WIDTH)
        self._launch_over("least_eigenpairs", count, matrices, count, pairs)
        return pairs

    def project_planes(
        self, gaussians: AnyGaussians, raster: RasterSettings, rows: Tensor
    ) -> Tensor:
        planes, seen = self._empty(len(rows), PLANE_WIDTH), (checked_rows(rows), len(rows))
        given = gaussian_arrays(gaussians, raster)
        self._launch_over("project_planes", len(rows), *given, *seen, raster.values(), planes)
        return planes

    def project_planes_backward_add(
        self,
        gaussians: Gaussians,
        raster: RasterSettings,
        rows: Tensor,
        d_planes: Tensor,
        gradients: Gaussians,
    ) -> None:
        count = len(rows)
        for name, array, width in zip(gradients._fields, gradients, (3, 3, 4), strict=False):
            check_array(name, array, count, width)
        self._launch_over(
            "project_planes_backward_add",
            count,
            *(*gaussian_arrays(gaussians, raster)[1:], checked_rows(rows), count, raster.values()),
            checked("d_planes", d_planes, count, PLANE_WIDTH),
            *gradients[:3],
        )

    def median_splats(self, splats: Tensor, tiles: Tiles) -> Tensor:
        found = self._empty(tiles.bottom - tiles.top, tiles.width, dtype=torch.int32)
        self._over_tiles("median_splats", splats, tiles, found)
        return found

    def blend_codes(self, splats: Tensor, tiles: Tiles, codes: Codes, atoms: int) -> Tensor:
        image = torch.zeros(atoms, tiles.bottom - tiles.top, tiles.width, device=self._device)
        size = len(splats), codes.indices.shape[1]
        indices = checked("indices", codes.indices, *size, dtype=torch.int16)
        given = indices, checked("weights", codes.weights, *size), size[1], atoms
        self._over_tiles("blend_codes", splats, tiles, *given, image)
        return image

    def blend_codes_backward(
        self, splats: Tensor, tiles: Tiles, indices: Tensor, d_image: Tensor
    ) -> Tensor:
        result, atoms = torch.zeros(len(splats), CODE_WIDTH, device=self._device), len(d_image)
        indices = checked("indices", indices, *result.shape, dtype=torch.int16)
        d_image = checked("d_image", d_image, atoms, tiles.bottom - tiles.top, tiles.width)
        self._over_tiles("blend_codes_backward", splats, tiles, indices, atoms, d_image, result)
        return result

    def blend_cosines(
        self,
        splats: Tensor,
        tiles: Tiles,
        codes: Codes,
        comparison: CosineQuery,
        background: Colour,
    ) -> tuple[Layers, Tensor]:
        image = self.blend_codes(splats, tiles, codes, len(comparison.gram))
        cosines = torch.cat([comparison.cosines(rows) for rows in image.split(128, dim=1)], dim=1)
        return self.blend(splats, tiles, background, depth=True), cosines

    def slice(self, moving: MovingGaussians, time: float) -> Sliced:
        n = len(moving.means)
        geometry = self._empty(n, 3), self._empty(n, 3, 3), self._empty(n)
        velocities = self._empty(n, 3)
        self._launch_over("slice", n, *_moving_arrays(moving), time, *geometry, velocities)
        return Sliced(FactoredGaussians(*geometry, moving.sh), velocities, None)

    def slice_backward(
        self,
        moving: MovingGaussians,
        time: float,
        rows: Tensor,
        d_gaussians: FactoredGaussians,
        d_velocities: Tensor,
    ) -> MovingGaussians:
        count = len(rows)
        gradients = [self._empty(count, *parameter.shape[1:]) for parameter in moving[:-1]]
        self._launch_over(
            "slice_backward",
            count,
            *(*_moving_arrays(moving), time, checked_rows(rows), count),
            checked("means", d_gaussians.means, count, 3),
            checked("factors", d_gaussians.factors, count, 3, 3),
            checked("opacities", d_gaussians.opacities, count),
            checked("velocities", d_velocities, count, 3),
            *gradients,
        )
        return MovingGaussians._make([*gradients, d_gaussians.sh])

    def _over_rows(
        self,
        kernel: str,
        gaussians: Gaussians,
        raster: RasterSettings,
        rows: Tensor,
        of_splats: Tensor,
        width: int,
        dense: Gaussians,
    ) -> None:
        if [array.shape for array in dense] != [array.shape for array in gaussians]:
            raise ValueError("changes and totals must have the shapes of the Gaussians")
        seen = (
            *gaussian_arrays(gaussians, raster)[1:],
            *visible_rows(raster, rows, of_splats, width),
        )
        self._launch_over(kernel, len(rows), *seen, *dense)


def _colours(name: str, array: Tensor, tiles: Tiles) -> Tensor:
    return checked(name, array, 3, tiles.bottom - tiles.top, tiles.width)


def _moving_arrays(moving: MovingGaussians) -> tuple[object, ...]:
    n, shapes = len(moving.means), [(4,), (4,), (8,), ()]
    named = zip(moving._fields, moving, shapes, strict=False)
    return *(checked(name, array, n, *shape) for name, array, shape in named), n
