"""The least-squares problem of some photos, linearised where the Gaussians are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from impasto.core.arrays.splats import Layers, RasterSettings, Tiles
from impasto.core.gaussians import Gaussians
from impasto.core.view import Colour, View
from impasto.ops.interfaces import Kernels
from impasto.splat.lm.objective import Cost, Objective
from impasto.splat.lm.vectors import Work, joined, parted
from impasto.splat.render.renderer import Renderer

_BYTES_A_SPLAT = 96  # its row and its columns, and about three entries in tiles


class CorrectedView(NamedTuple):
    """A photo as one iteration compares it."""

    raster: RasterSettings
    view: View
    background: Colour


class Drawn(NamedTuple):
    raster: RasterSettings
    rows: Tensor
    seen: tuple[Tensor, Tiles, Colour]  # splats, tiles and background, as blending takes them


class _Compared(NamedTuple):
    drawn: Drawn
    image: Layers
    target: Tensor
    mask: Tensor | None

    def masked(self, planes: Tensor) -> Tensor:
        return planes if self.mask is None else planes.mul_(self.mask)


@dataclass(frozen=True)
class Problem:
    renderer: Renderer
    gaussians: Gaussians
    view: Callable[[int], CorrectedView]
    objective: Objective
    cache_bytes: int
    report: Callable[[Tensor, Tensor, Cost], None] = lambda image, target, misfit: None

    @property
    def kernels(self) -> Kernels:
        return self.renderer.kernels

    def cost(self, vector: Tensor, photos: Sequence[int]) -> Work[float]:
        costs = []
        for photo in photos:
            costs.append(self._misfit(self._compared(photo, parted(vector, self.gaussians))).cost)
            yield
        return torch.stack(costs).sum().item()

    def along(self, step: Tensor, photos: Sequence[int]) -> Work[list[float]]:
        """The cost, and the model's first and second derivatives by the length of the step."""
        kernels, terms = self.kernels, []
        for photo in photos:
            compared = self._compared(photo, self.gaussians)
            (raster, rows, seen), misfit = compared.drawn, self._misfit(compared)
            changes = kernels.project_tangent(
                self.gaussians, raster, rows, parted(step, self.gaussians)
            )
            change = kernels.blend_tangent(*seen, changes)
            products = misfit.gradient * change, self._weights(compared) * change.square()
            terms.append(
                torch.stack([misfit.cost, *(p.sum(dtype=torch.float64) for p in products)])
            )
            yield
        return torch.stack(terms).sum(dim=0).tolist()

    def linearised(
        self, photos: Sequence[int]
    ) -> Work[tuple[Tensor, Tensor, Callable[[Tensor], Work[Tensor]]]]:
        """The gradient g, the diagonal of H = Kᵀ·weights·K, and the product with H."""
        kernels, gaussians = self.kernels, self.gaussians
        gradient = joined(gaussians).zero_()
        diagonal, room = torch.zeros_like(gradient), self.cache_bytes
        cache: dict[int, tuple[Drawn, Tensor]] = {}
        for photo in photos:
            compared = self._compared(photo, gaussians)
            (raster, rows, seen), image = compared.drawn, compared.image
            misfit, weights = self._misfit(compared), self._weights(compared)
            self.report(image.colour, compared.target, misfit)
            d_splats = kernels.blend_backward(*seen, image, Layers(misfit.gradient))
            kernels.project_backward_add(
                gaussians, raster, rows, d_splats, parted(gradient, gaussians)
            )
            yield
            blocks = kernels.blend_curvature(*seen, image.colour, weights)
            kernels.project_diagonal_add(
                gaussians, raster, rows, blocks, parted(diagonal, gaussians)
            )
            if (room := room - weights.nbytes - _BYTES_A_SPLAT * len(rows)) >= 0:
                # A projection may be a slice of room for every Gaussian.
                cache[photo] = Drawn(raster, rows.clone(), (seen[0].clone(), *seen[1:])), weights
            yield

        def product(vector: Tensor) -> Work[Tensor]:
            total = torch.zeros_like(vector)
            changes, totals = parted(vector, gaussians), parted(total, gaussians)
            for photo in photos:
                (raster, rows, seen), weights = cache.get(photo) or self._again(photo)
                nudges = kernels.project_tangent(gaussians, raster, rows, changes)
                d_splats = kernels.blend_normal(*seen, nudges, weights)
                kernels.project_backward_add(gaussians, raster, rows, d_splats, totals)
                yield
            return total

        return gradient, diagonal, product

    def _again(self, photo: int) -> tuple[Drawn, Tensor]:
        compared = self._compared(photo, self.gaussians)
        return compared.drawn, self._weights(compared)

    def _misfit(self, compared: _Compared) -> Cost:
        misfit = self.objective.misfit(self.kernels, compared.image.colour, compared.target)
        return misfit._replace(gradient=compared.masked(misfit.gradient))

    def _weights(self, compared: _Compared) -> Tensor:
        return compared.masked(self.objective.weights(compared.image.colour, compared.target))

    def _compared(self, photo: int, gaussians: Gaussians) -> _Compared:
        raster, view, background = self.view(photo)
        frame = self.renderer.frame(gaussians, raster, background)
        drawn = Drawn(raster, frame.rows, (frame.splats, frame.band.tiles, background))
        target = view.target_for(frame.layers.colour, background)
        return _Compared(drawn, frame.layers, target, view.mask)
