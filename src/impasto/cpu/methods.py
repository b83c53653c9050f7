"""The kernels that single methods add to the pipeline, over an extension module."""

from types import ModuleType

import torch
from torch import Tensor

from impasto.core.gaussians import FactoredGaussians, Gaussians, MovingGaussians, Sliced
from impasto.core.splats import CURVATURE_WIDTH, GRADIENT_WIDTH, SPLAT_WIDTH, Lens, Projected, Tiles
from impasto.core.view import Colour
from impasto.cpu.memory import array, arrays, empty, in_place


class CpuMethodKernels:
    _module: ModuleType

    def project_tangent(
        self, gaussians: Gaussians, lens: Lens, rows: Tensor, changes: Gaussians
    ) -> Tensor:
        result = empty(len(rows), SPLAT_WIDTH)
        self._run("project_tangent", *_seen(gaussians, lens, rows, result), arrays(changes))
        return result

    def project_backward_add(
        self, gaussians: Gaussians, lens: Lens, rows: Tensor, d_splats: Tensor, totals: Gaussians
    ) -> None:
        self._run("project_backward_add", *_seen(gaussians, lens, rows, d_splats), in_place(totals))

    def project_diagonal_add(
        self, gaussians: Gaussians, lens: Lens, rows: Tensor, curvatures: Tensor, totals: Gaussians
    ) -> None:
        seen = _seen(gaussians, lens, rows, curvatures)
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
        self, means: Tensor, lens: Lens, visible: Projected, d_splats: Tensor, totals: Tensor
    ) -> None:
        seen = *arrays([means, visible.rows]), lens.values(), *arrays([visible.splats, d_splats])
        self._run("splitting_add", *seen, *in_place([totals]))

    def least_eigenpairs(self, matrices: Tensor) -> Tensor:
        pairs = empty(len(matrices), 4)
        self._run("least_eigenpairs", array(matrices), array(pairs))
        return pairs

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

    def _run(self, kernel: str, *arguments: object) -> int | None:
        count: int | None = getattr(self._module, kernel)(*arguments, torch.get_num_threads())
        return count


def _seen(gaussians: Gaussians, lens: Lens, rows: Tensor, of_splats: Tensor) -> tuple[object, ...]:
    return arrays(gaussians), array(rows), lens.values(), lens.sh_degree, array(of_splats)
