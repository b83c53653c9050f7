"""The kernels that single methods add to the pipeline, in plain torch."""

import math

import torch
from torch import Tensor
from torch.autograd.functional import jvp
from torch.nn.functional import pad

from impasto.core.arrays.codes import Codes, CosineQuery
from impasto.core.arrays.splats import (
    COLOUR,
    CURVATURE_WIDTH,
    DEPTH,
    GRADIENT_WIDTH,
    OPACITY,
    WHITENING,
    Layers,
    Projected,
    RasterSettings,
    Tiles,
)
from impasto.core.gaussians import (
    AnyGaussians,
    FactoredGaussians,
    Gaussians,
    MovingGaussians,
    Sliced,
    take_rows,
)
from impasto.core.view import BLACK, Colour
from impasto.ops.reference.blending import alphas_of, composite, pixel_offsets
from impasto.ops.reference.pipeline import ReferencePipeline, has_colour, order_in, pose_of
from impasto.ops.reference.projection import LEAST_ALPHA, jacobians_of, planes_of, splats_of
from impasto.ops.reference.slicing import slices_of


def packed(matrices: Tensor) -> Tensor:
    size = matrices.shape[1]
    return torch.cat([matrices[:, row, : row + 1] for row in range(size)], dim=1)


def unpacked(triangles: Tensor) -> Tensor:
    size = int((2 * triangles.shape[1]) ** 0.5)
    places = torch.arange(size, device=triangles.device)
    row, column = torch.maximum(places[:, None], places), torch.minimum(places[:, None], places)
    return triangles[:, row * (row + 1) // 2 + column]


class ReferenceMethodKernels(ReferencePipeline):
    def project_tangent(
        self, gaussians: Gaussians, raster: RasterSettings, rows: Tensor, changes: Gaussians
    ) -> Tensor:
        def splats(*arrays: Tensor) -> Tensor:
            return splats_of(Gaussians(*arrays), raster, pose_of(gaussians, raster))

        result: Tensor = jvp(splats, *(tuple(take_rows(g, rows)) for g in (gaussians, changes)))[1]
        result[~has_colour(gaussians, raster)[rows], OPACITY : COLOUR.stop] = 0
        return result

    def project_backward_add(
        self,
        gaussians: Gaussians,
        raster: RasterSettings,
        rows: Tensor,
        d_splats: Tensor,
        totals: Gaussians,
    ) -> None:
        gradients, _ = self.project_backward(gaussians, raster, rows, d_splats)
        for total, gradient in zip(totals, gradients, strict=True):
            _add_rows(total, rows, gradient)

    def project_diagonal_add(
        self,
        gaussians: Gaussians,
        raster: RasterSettings,
        rows: Tensor,
        curvatures: Tensor,
        totals: Gaussians,
    ) -> None:
        units = torch.eye(DEPTH, GRADIENT_WIDTH).to(curvatures)[:, None].expand(-1, len(rows), -1)
        by_column = [self.project_backward(gaussians, raster, rows, unit)[0] for unit in units]
        for total, parts in zip(totals, zip(*by_column, strict=True), strict=True):
            jacobian = torch.stack(parts)
            diagonal = torch.einsum(
                "iv...,vij,jv...->v...", jacobian, unpacked(curvatures), jacobian
            )
            _add_rows(total, rows, diagonal)

    def blend_tangent(
        self, splats: Tensor, tiles: Tiles, background: Colour, changes: Tensor
    ) -> Tensor:
        def colours(ordered: Tensor) -> Tensor:
            return composite(ordered, pixel_offsets(ordered, tiles), splats.new_tensor(background))[
                0
            ]

        order = order_in(tiles)
        change: Tensor = jvp(colours, splats[order], changes[order])[1]
        return change

    def blend_normal(
        self, splats: Tensor, tiles: Tiles, background: Colour, changes: Tensor, weights: Tensor
    ) -> Tensor:
        d_image = Layers(weights * self.blend_tangent(splats, tiles, background, changes))
        image = self.blend(splats, tiles, background)
        return self.blend_backward(splats, tiles, background, image, d_image)

    def blend_curvature(
        self, splats: Tensor, tiles: Tiles, background: Colour, image: Tensor, weights: Tensor
    ) -> Tensor:
        """Each pixel gets its own copy of the splats, so one gradient holds all their Jacobians."""
        order, result = order_in(tiles), splats.new_zeros(len(splats), CURVATURE_WIDTH)
        copies = splats.detach()[order].expand(*image.shape[1:], -1, -1).clone().requires_grad_()
        with torch.enable_grad():
            colours = composite(
                copies, pixel_offsets(copies, tiles), splats.new_tensor(background)
            )[0]
            sums = colours.sum(dim=(1, 2)).unbind()
        for channel, weight in zip(sums, weights, strict=True):
            jacobian = torch.autograd.grad(channel, copies, retain_graph=True)[0][..., :DEPTH]
            result[order] += packed(torch.einsum("hwvi,hw,hwvj->vij", jacobian, weight, jacobian))
        return result

    def splitting_add(
        self,
        means: Tensor,
        raster: RasterSettings,
        visible: Projected,
        d_splats: Tensor,
        totals: Tensor,
    ) -> None:
        """math/splitting.h explains why the splats' gradients hold all that this needs."""
        rows, splats = visible
        (ux, uy, vy), (d_ux, d_uy, d_vy) = (a[:, WHITENING].unbind(1) for a in (splats, d_splats))
        whole = splats[:, OPACITY] * d_splats[:, OPACITY]
        whitened = torch.stack([-ux * d_ux - uy * d_uy - whole, -vy * d_uy, -vy * d_vy - whole], 1)
        pose = torch.tensor(raster.camera.camera_from_world).to(means)
        points = means[rows] @ pose[:, :3].T + pose[:, 3]
        whitening = torch.stack([ux, uy, torch.zeros_like(ux), vy], dim=1).view(-1, 2, 2)
        jacobians = whitening @ jacobians_of(points, raster.camera, pose[:, :3])
        _add_rows(totals, rows, packed(jacobians.mT @ unpacked(whitened) @ jacobians))

    def least_eigenpairs(self, matrices: Tensor) -> Tensor:
        values, vectors = torch.linalg.eigh(unpacked(matrices))
        return torch.cat([values[:, :1], vectors[:, :, 0]], dim=1)

    @torch.no_grad()
    def project_planes(
        self, gaussians: AnyGaussians, raster: RasterSettings, rows: Tensor
    ) -> Tensor:
        return planes_of(gaussians, pose_of(gaussians, raster))[rows].detach()

    def project_planes_backward_add(
        self,
        gaussians: Gaussians,
        raster: RasterSettings,
        rows: Tensor,
        d_planes: Tensor,
        gradients: Gaussians,
    ) -> None:
        shown = take_rows(gaussians, rows)
        leaves = [array.detach().requires_grad_() for array in shown[:3]]
        with torch.enable_grad():
            planes = planes_of(Gaussians._make([*leaves, *shown[3:]]), pose_of(gaussians, raster))
        for total, own in zip(
            gradients, torch.autograd.grad(planes, leaves, d_planes), strict=False
        ):
            total.add_(own)

    def median_splats(self, splats: Tensor, tiles: Tiles) -> Tensor:
        order = order_in(tiles)
        light = (1 - alphas_of(splats[order], pixel_offsets(splats[order], tiles))).cumprod(dim=2)
        return pad(order, (0, 1), value=-1)[(light >= 0.5).sum(dim=2)].int()

    def blend_codes(self, splats: Tensor, tiles: Tiles, codes: Codes, atoms: int) -> Tensor:
        dense = codes.weights.new_zeros(len(splats), 3 * math.ceil(atoms / 3))
        dense = dense.scatter_add(1, codes.indices.long(), codes.weights)
        planes = []
        for three in dense.split(3, dim=1):
            painted = splats.clone()
            painted[:, COLOUR] = three
            planes.append(self.blend(painted, tiles, BLACK).colour)
        return torch.cat(planes)[:atoms]

    def blend_codes_backward(
        self, splats: Tensor, tiles: Tiles, indices: Tensor, d_image: Tensor
    ) -> Tensor:
        image, columns = self.blend(splats, tiles, BLACK), []
        for three in pad(d_image, (0, 0, 0, 0, 0, -len(d_image) % 3)).split(3):
            columns.append(
                self.blend_backward(splats, tiles, BLACK, image, Layers(three))[:, COLOUR]
            )
        return torch.cat(columns, dim=1).gather(1, indices.long())

    def blend_cosines(
        self,
        splats: Tensor,
        tiles: Tiles,
        codes: Codes,
        comparison: CosineQuery,
        background: Colour,
    ) -> tuple[Layers, Tensor]:
        cosines = comparison.cosines(self.blend_codes(splats, tiles, codes, len(comparison.gram)))
        return self.blend(splats, tiles, background, depth=True), cosines

    def slice(self, moving: MovingGaussians, time: float) -> Sliced:
        gaussians, velocities, _ = slices_of(moving, time)
        opacities = torch.where(gaussians.opacities > LEAST_ALPHA, gaussians.opacities, 0)
        return Sliced(gaussians._replace(opacities=opacities), velocities, None)

    def slice_backward(
        self,
        moving: MovingGaussians,
        time: float,
        rows: Tensor,
        d_gaussians: FactoredGaussians,
        d_velocities: Tensor,
    ) -> MovingGaussians:
        leaves = [array[rows].detach().requires_grad_() for array in moving[:-1]]
        with torch.enable_grad():
            gaussians, velocities, _ = slices_of(MovingGaussians._make([*leaves, moving.sh]), time)
        results, given = [*gaussians[:-1], velocities], [*d_gaussians[:-1], d_velocities]
        return MovingGaussians._make([*torch.autograd.grad(results, leaves, given), d_gaussians.sh])


def _add_rows(totals: Tensor, rows: Tensor, values: Tensor) -> None:
    """`values` may stop at a lower SH degree."""
    (totals if totals.ndim < 3 else totals[:, : values.shape[1]]).index_add_(0, rows, values)
