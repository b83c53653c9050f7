"""The kernels that single methods add to the pipeline, over an extension module."""

import torch
from torch import Tensor

from impasto.core.arrays.codes import CODE_WIDTH, Codes, CosineQuery
from impasto.core.arrays.splats import (
    CURVATURE_WIDTH,
    GRADIENT_WIDTH,
    PLANE_WIDTH,
    SPLAT_WIDTH,
    Layers,
    Projected,
    RasterSettings,
    Tiles,
)
from impasto.core.gaussians import (
    FORMS,
    AnyGaussians,
    FactoredGaussians,
    Gaussians,
    MovingGaussians,
    Sliced,
)
from impasto.core.view import Colour
from impasto.cpu.memory import CpuCaller, array, arrays, empty, in_place


class CpuMethodKernels(CpuCaller):
    def project_tangent(
        self, gaussians: Gaussians, raster: RasterSettings, rows: Tensor, changes: Gaussians
    ) -> Tensor:
        result = empty(len(rows), SPLAT_WIDTH)
        self._run("project_tangent", *_seen(gaussians, raster, rows, result), arrays(changes))
        return result

    def project_backward_add(
        self,
        gaussians: Gaussians,
        raster: RasterSettings,
        rows: Tensor,
        d_splats: Tensor,
        totals: Gaussians,
    ) -> None:
        self._run(
            "project_backward_add", *_seen(gaussians, raster, rows, d_splats), in_place(totals)
        )

    def project_diagonal_add(
        self,
        gaussians: Gaussians,
        raster: RasterSettings,
        rows: Tensor,
        curvatures: Tensor,
        totals: Gaussians,
    ) -> None:
        seen = _seen(gaussians, raster, rows, curvatures)
        self._run("project_diagonal_add", *seen, in_place(totals))

    def blend_tangent(
        self, splats: Tensor, tiles: Tiles, background: Colour, changes: Tensor
    ) -> Tensor:
        result = empty(3, tiles.bottom - tiles.top, tiles.width)
        self._run("blend_tangent", array(splats), tiles, background, *arrays([changes, result]))
        return result

    def blend_normal(
        self, splats: Tensor, tiles: Tiles, background: Colour, changes: Tensor, weights: Tensor
    ) -> Tensor:
        result = empty(len(splats), GRADIENT_WIDTH)
        others = arrays([changes, weights, result])
        self._run("blend_normal", array(splats), tiles, background, *others)
        return result

    def blend_curvature(
        self, splats: Tensor, tiles: Tiles, background: Colour, image: Tensor, weights: Tensor
    ) -> Tensor:
        result = empty(len(splats), CURVATURE_WIDTH)
        self._run("blend_curvature", array(splats), tiles, *arrays([image, weights, result]))
        return result

    def splitting_add(
        self,
        means: Tensor,
        raster: RasterSettings,
        visible: Projected,
        d_splats: Tensor,
        totals: Tensor,
    ) -> None:
        seen = *arrays([means, visible.rows]), raster.values(), *arrays([visible.splats, d_splats])
        self._run("splitting_add", *seen, *in_place([totals]))

    def least_eigenpairs(self, matrices: Tensor) -> Tensor:
        pairs = empty(len(matrices), 4)
        self._run("least_eigenpairs", array(matrices), array(pairs))
        return pairs

    def project_planes(
        self, gaussians: AnyGaussians, raster: RasterSettings, rows: Tensor
    ) -> Tensor:
        planes, form = empty(len(rows), PLANE_WIDTH), FORMS.index(type(gaussians))
        self._run(
            "project_planes", form, arrays(gaussians), array(rows), raster.values(), array(planes)
        )
        return planes

    def project_planes_backward_add(
        self,
        gaussians: Gaussians,
        raster: RasterSettings,
        rows: Tensor,
        d_planes: Tensor,
        gradients: Gaussians,
    ) -> None:
        seen = arrays(gaussians), array(rows), raster.values(), array(d_planes)
        self._run("project_planes_backward_add", *seen, in_place(gradients))

    def median_splats(self, splats: Tensor, tiles: Tiles) -> Tensor:
        found = empty(tiles.bottom - tiles.top, tiles.width, dtype=torch.int32)
        self._run("median_splats", array(splats), tiles, array(found))
        return found

    def blend_codes(self, splats: Tensor, tiles: Tiles, codes: Codes, atoms: int) -> Tensor:
        image = empty(atoms, tiles.bottom - tiles.top, tiles.width).zero_()
        self._run("blend_codes", array(splats), tiles, *arrays([*codes, image]))
        return image

    def blend_codes_backward(
        self, splats: Tensor, tiles: Tiles, indices: Tensor, d_image: Tensor
    ) -> Tensor:
        result = empty(len(splats), CODE_WIDTH)
        self._run("blend_codes_backward", array(splats), tiles, *arrays([indices, d_image, result]))
        return result

    def blend_cosines(
        self,
        splats: Tensor,
        tiles: Tiles,
        codes: Codes,
        comparison: CosineQuery,
        background: Colour,
    ) -> tuple[Layers, Tensor]:
        size = tiles.bottom - tiles.top, tiles.width
        image = Layers(empty(3, *size), empty(*size), empty(*size))
        result, given = empty(comparison.products.shape[1], *size), arrays([*codes, *comparison])
        self._run(
            "blend_cosines", array(splats), tiles, *given, background, arrays(image), array(result)
        )
        return image, result

    def slice(self, moving: MovingGaussians, time: float) -> Sliced:
        n = len(moving.means)
        geometry, velocities = (empty(n, 3), empty(n, 3, 3), empty(n)), empty(n, 3)
        alive, results = empty(n, dtype=torch.int64), arrays([*geometry, velocities])
        count = self._run("slice", arrays(moving[:-1]), time, results, array(alive))
        return Sliced(FactoredGaussians(*geometry, moving.sh), velocities, alive[:count])

    def slice_backward(
        self,
        moving: MovingGaussians,
        time: float,
        rows: Tensor,
        d_gaussians: FactoredGaussians,
        d_velocities: Tensor,
    ) -> MovingGaussians:
        gradients = [empty(len(rows), *parameter.shape[1:]) for parameter in moving[:-1]]
        given = array(rows), arrays([*d_gaussians[:-1], d_velocities])
        self._run("slice_backward", arrays(moving[:-1]), time, *given, arrays(gradients))
        return MovingGaussians._make([*gradients, d_gaussians.sh])


def _seen(
    gaussians: Gaussians, raster: RasterSettings, rows: Tensor, of_splats: Tensor
) -> tuple[object, ...]:
    return arrays(gaussians), array(rows), raster.values(), raster.sh_degree, array(of_splats)
