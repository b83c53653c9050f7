"""The pipeline's stages as differentiable torch functions, to be chained in any way."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from impasto.core.arrays.splats import (
    ABSGRAD,
    SPLAT_WIDTH,
    Layers,
    Projected,
    RasterSettings,
    Tiles,
)
from impasto.core.gaussians import AnyGaussians
from impasto.core.view import BLACK
from impasto.ops.interfaces import SplatKernels


class _Project(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        kernels: SplatKernels,
        raster: RasterSettings,
        candidates: Tensor | None,
        form: type[AnyGaussians],
        pose: Tensor | None,
        *arrays: Tensor,
    ) -> tuple[Tensor, Tensor]:
        rows, splats = kernels.project(form(*arrays), raster, candidates)
        ctx.kernels, ctx.raster, ctx.form = kernels, raster, form
        ctx.pose = pose is not None and pose.requires_grad
        ctx.save_for_backward(rows, *arrays)
        ctx.mark_non_differentiable(rows)
        return rows, splats

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, _: Tensor, d_splats: Tensor) -> tuple[Tensor | None, ...]:
        rows, *arrays = ctx.saved_tensors
        padded = torch.nn.functional.pad(d_splats, (0, ABSGRAD.stop - SPLAT_WIDTH))
        gradients, d_pose = ctx.kernels.project_backward(
            ctx.form(*arrays), ctx.raster, rows, padded, pose=ctx.pose
        )
        dense = [torch.zeros_like(array) for array in arrays]
        for whole, part in zip(dense, gradients, strict=True):
            whole[(rows, *map(slice, part.shape[1:]))] = part
        return None, None, None, None, d_pose, *dense


class _Blend(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        kernels: SplatKernels,
        tiles: Tiles,
        depth: bool,
        absgrad: Tensor | None,
        splats: Tensor,
    ) -> tuple[Tensor | None, ...]:
        image = kernels.blend(splats, tiles, BLACK, depth=depth)
        ctx.kernels, ctx.tiles, ctx.absgrad = kernels, tiles, absgrad
        ctx.save_for_backward(splats, *image)
        return tuple(image)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *d_image: Tensor) -> tuple[Tensor | None, ...]:
        splats, *image = ctx.saved_tensors
        wanted = ctx.absgrad is not None
        d_splats = ctx.kernels.blend_backward(
            splats, ctx.tiles, BLACK, Layers(*image), Layers(*d_image), absgrad=wanted
        )
        if wanted:
            ctx.absgrad += d_splats[:, ABSGRAD]
        return None, None, None, None, d_splats[:, :SPLAT_WIDTH]


def project(
    kernels: SplatKernels,
    gaussians: AnyGaussians,
    raster: RasterSettings,
    rows: Tensor | None = None,
    pose: Tensor | None = None,
) -> Projected:
    """`pose` is a [3, 4] tensor equal to the camera's pose, there to receive its gradient."""
    apply: Any = _Project.apply
    return Projected(*apply(kernels, raster, rows, type(gaussians), pose, *gaussians))


def blend(
    kernels: SplatKernels,
    splats: Tensor,
    tiles: Tiles,
    *,
    depth: bool = False,
    absgrad: Tensor | None = None,
) -> Layers:
    """Over black. The backward pass adds to `absgrad`, a [V, 2] tensor, if there is one."""
    apply: Any = _Blend.apply
    return Layers(*apply(kernels, tiles, depth, absgrad, splats))
