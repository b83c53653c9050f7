"""The splat pipeline and its gradients, in plain torch."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from impasto.core.arrays.splats import (
    ABSGRAD,
    CENTRE,
    COLOUR,
    GRADIENT_WIDTH,
    OPACITY,
    SPLAT_WIDTH,
    UNPOOLED,
    WHITENING,
    Layers,
    LossAndGradient,
    Parameter,
    Projected,
    RasterSettings,
    Tiles,
    check_band,
)
from impasto.core.camera import Camera
from impasto.core.gaussians import AnyGaussians, Form, Gaussians, finite_rows, sh_count, take_rows
from impasto.core.view import Colour, View, squared_slopes_at
from impasto.ops.reference.blending import composite, depth_order, pixel_offsets
from impasto.ops.reference.projection import LEAST_ALPHA, is_visible, splats_of
from impasto.ops.reference.similarity import ssim_map

ADAM_EPSILON = 1e-15


@dataclass(frozen=True)
class ReferenceTiles:
    width: int
    top: int
    bottom: int
    rows: Tensor  # of the sound splats, nearest first


def order_in(tiles: Tiles) -> Tensor:
    """As they were binned, whatever has been put in their depths' place since."""
    assert isinstance(tiles, ReferenceTiles)
    return tiles.rows


def has_colour(gaussians: AnyGaussians, raster: RasterSettings) -> Tensor:
    return finite_rows(gaussians.sh[:, : sh_count(raster.sh_degree)])


def pose_of(gaussians: AnyGaussians, raster: RasterSettings) -> Tensor:
    return torch.tensor(raster.camera.camera_from_world).to(gaussians.means)


class ReferencePipeline:
    def _splats_of(self, gaussians: AnyGaussians, raster: RasterSettings, pose: Tensor) -> Tensor:
        return splats_of(gaussians, raster, pose)

    @torch.no_grad()
    def project(
        self, gaussians: AnyGaussians, raster: RasterSettings, rows: Tensor | None = None
    ) -> Projected:
        every = torch.arange(len(gaussians.means), device=gaussians.means.device)
        rows = every if rows is None else every[rows]
        splats = self._splats_of(gaussians, raster, pose_of(gaussians, raster))
        geometry = torch.stack([finite_rows(array) for array in gaussians[:-1]]).all(dim=0)
        rows = rows[(geometry & is_visible(splats, raster))[rows]]
        splats[~has_colour(gaussians, raster), OPACITY : COLOUR.stop] = 0
        return Projected(rows, splats[rows])

    def project_backward(
        self,
        gaussians: Form,
        raster: RasterSettings,
        rows: Tensor,
        d_splats: Tensor,
        *,
        pose: bool = False,
    ) -> tuple[Form, Tensor | None]:
        form, (*geometry, sh) = type(gaussians), take_rows(gaussians, rows)
        arrays = *geometry, sh[:, : sh_count(raster.sh_degree)], pose_of(gaussians, raster)
        leaves = [array.detach().requires_grad_() for array in arrays]
        drawn = has_colour(gaussians, raster)[rows]
        with torch.enable_grad():
            splats = self._splats_of(take_rows(form(*leaves[:-1]), drawn), raster, leaves[-1])
        gradients = torch.autograd.grad(splats, leaves, d_splats[drawn, :SPLAT_WIDTH])
        return form(*gradients[:-1]), gradients[-1] if pose else None

    def bin_tiles(
        self, splats: Tensor, width: int, top: int, bottom: int, *, rough: bool = False
    ) -> Tiles:
        check_band(top, bottom)
        return ReferenceTiles(width, top, bottom, depth_order(splats))

    @torch.no_grad()
    def blend(
        self, splats: Tensor, tiles: Tiles, background: Colour, *, depth: bool = False
    ) -> Layers:
        ordered = splats[order_in(tiles)]
        planes = composite(ordered, pixel_offsets(ordered, tiles), splats.new_tensor(background))
        return Layers(*planes) if depth else Layers(*planes[:2])

    def blend_backward(
        self,
        splats: Tensor,
        tiles: Tiles,
        background: Colour,
        image: Layers,
        d_image: Layers,
        *,
        absgrad: bool = False,
    ) -> Tensor:
        order = order_in(tiles)
        ordered = splats.detach()[order].requires_grad_()
        with torch.enable_grad():
            offsets = pixel_offsets(ordered, tiles)
            planes = composite(ordered, offsets, splats.new_tensor(background))
        d_planes = [
            torch.zeros_like(plane) if d_plane is None else d_plane
            for plane, d_plane in zip(planes, d_image, strict=True)
        ]
        d_ordered, d_offsets = torch.autograd.grad(planes, [ordered, offsets], d_planes)
        d_splats = splats.new_zeros(len(splats), GRADIENT_WIDTH)
        d_splats[order, :SPLAT_WIDTH] = d_ordered
        if absgrad:
            d_splats[order, ABSGRAD] = d_offsets.abs().sum(dim=(0, 1))
        return d_splats

    def photo_target(self, image: Tensor, view: View, background: Colour) -> Tensor:
        return view.target_for(image, background)

    def gain_gradient(self, splats: Tensor, d_splats: Tensor, camera: Camera) -> Tensor:
        terms = splats[:, COLOUR] * d_splats[:, COLOUR]
        radial = terms.sum(dim=1) * squared_slopes_at(camera, *splats[:, CENTRE].unbind(1))
        return torch.column_stack([terms, radial]).sum(dim=0)

    def photometric_loss(
        self, image: Tensor, target: Tensor, ssim_weight: float
    ) -> LossAndGradient:
        leaf = image.detach().requires_grad_()
        with torch.enable_grad():
            l1, ssim = (leaf - target).abs().mean(), ssim_map(leaf, target).mean()
            loss = (1 - ssim_weight) * l1 + ssim_weight * (1 - ssim)
        squared_error = (leaf - target).square().mean()
        return LossAndGradient(
            torch.stack([loss, squared_error]).detach().double(), torch.autograd.grad(loss, leaf)[0]
        )

    def overdraw_backward_add(
        self, splats: Tensor, weight: float, largest_area: float, d_splats: Tensor
    ) -> None:
        (ux, _, vy), (d_ux, _, d_vy) = (a[:, WHITENING].unbind(1) for a in (splats, d_splats))
        areas = weight * (ux * vy).reciprocal().clamp(max=largest_area)
        opacities = splats[:, OPACITY].clamp(min=LEAST_ALPHA)
        costs = areas * (opacities / LEAST_ALPHA).log()
        d_splats[:, OPACITY] += areas / opacities
        d_ux -= costs / ux
        d_vy -= costs / vy

    @torch.no_grad()
    def adam(
        self,
        parameter: Parameter,
        rows: Tensor,
        gradient: Tensor,
        rates: Tensor,
        betas: tuple[float, float],
    ) -> None:
        own = UNPOOLED if parameter.is_pooled else len(rates)
        values, first, second = (array[:, :own] for array in parameter.flattened())
        gradient, rates = gradient.reshape(len(rows), len(rates)), rates.to(values)
        moments = first[rows], second[rows]
        first[rows], second[rows], change = adam_step(*moments, gradient[:, :own], betas)
        values[rows] -= rates[:own] * change
        if own < len(rates):
            others, pooled = parameter.flattened()[0][:, own : len(rates)], parameter.second[:, own]
            pooled[rows] = pooled[rows].lerp(gradient[:, own:].square().mean(dim=1), 1 - betas[1])
            others[rows] -= (rates * gradient)[:, own:] / (pooled[rows, None].sqrt() + ADAM_EPSILON)

    def project_backward_adam(
        self,
        parameters: Sequence[Parameter],
        raster: RasterSettings,
        rows: Tensor,
        d_splats: Tensor,
        rates: Sequence[Tensor],
        betas: tuple[float, float],
    ) -> None:
        gaussians = Gaussians._make(parameter.values for parameter in parameters)
        gradients, _ = self.project_backward(gaussians, raster, rows, d_splats)
        for parameter, gradient, rate in zip(parameters, gradients, rates, strict=True):
            self.adam(parameter, rows, gradient, rate, betas)


def adam_step(
    first: Any, second: Any, gradient: Any, betas: tuple[float, float]
) -> tuple[Any, Any, Any]:
    """The new moments, and the step at a rate of 1. It takes tensors or NumPy's arrays."""
    first = first + (1 - betas[0]) * (gradient - first)
    second = second + (1 - betas[1]) * (gradient**2 - second)
    return first, second, first / (second**0.5 + ADAM_EPSILON)
