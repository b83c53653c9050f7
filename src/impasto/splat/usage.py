"""How much, and from which directions, cameras see each Gaussian."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from impasto.core.camera import Camera, spread_indices
from impasto.core.gaussians import (
    MAX_SH_DEGREE,
    SH_CONSTANT,
    Gaussians,
    sh_count,
    sh_degree_of,
    with_sh_degree,
)
from impasto.core.splats import COLOUR, OPACITY, Lens, Planes, Projected
from impasto.ops.kernels import Kernels
from impasto.ops.reference.projection import harmonics

SIDE = 512  # pixels on the longer side of the images, at most
FEWEST_VIEWS, MOST_PROJECTIONS = 24, 30_000_000  # large scenes are measured from fewer cameras
_VARYING = sh_count(MAX_SH_DEGREE) - 1
_GREY = (0.5, 0.5, 0.5)


@dataclass(frozen=True)
class Onlookers:
    kernels: Kernels
    cameras: Sequence[Camera]
    near: float
    antialiased: bool

    def importance(self, gaussians: Gaussians) -> Tensor:
        """Σ α·T over all pixels: the gradient of the summed image by a colour channel."""
        total = torch.zeros_like(gaussians.opacity_logits)
        for _, visible, d_splats in self._gradients(gaussians, noisy=False):
            total.index_add_(0, visible.rows, d_splats[:, COLOUR.start])
        return total

    def cost_of_removal(self, gaussians: Gaussians) -> Tensor:
        """To first order, the squared change in colour and alpha if each Gaussian alone were gone.

        For an image of random signs v, the mean of (v·J)² is |J|², so one backward pass gives it.
        Unlike importance, it is low for a Gaussian that hides only more of its own colour.
        """
        total = torch.zeros_like(gaussians.opacity_logits)
        for _, (rows, splats), d_splats in self._gradients(gaussians, noisy=True):
            total.index_add_(0, rows, (splats[:, OPACITY] * d_splats[:, OPACITY]).square())
        return total

    def worth(self, gaussians: Gaussians, importance: Tensor | None = None) -> Tensor:
        """What to keep Gaussians by. The cost of removal alone would drop both of two twins."""
        importance = self.importance(gaussians) if importance is None else importance
        return importance.clamp(min=0).sqrt() * self.cost_of_removal(gaussians) ** (1 / 3)

    def usage(self, gaussians: Gaussians) -> Usage:
        weights = torch.zeros_like(gaussians.opacity_logits)
        sums, products = (
            weights.new_zeros(len(weights), _VARYING),
            weights.new_zeros(_VARYING, _VARYING),
        )
        for camera, (rows, _), d_splats in self._gradients(gaussians, noisy=False):
            seen = (d_splats[:, COLOUR.start] > 0).nonzero()[:, 0]
            rows, weight = rows[seen], d_splats[seen, COLOUR.start]
            offsets = gaussians.means[rows] - torch.from_numpy(camera.eye).to(weights)
            basis = harmonics(offsets / offsets.norm(dim=1, keepdim=True))[:, 1:]
            weighted = weight[:, None] * basis
            weights.index_add_(0, rows, weight)
            sums.index_add_(0, rows, weighted)
            products += weighted.T @ basis
        means = sums / weights[:, None].clamp(min=1e-20)
        spread = (products - sums.T @ means) / weights.sum().clamp(min=1e-20)
        return Usage(weights.cpu(), means.cpu(), spread.cpu())

    def _gradients(
        self, gaussians: Gaussians, *, noisy: bool
    ) -> Iterator[tuple[Camera, Projected, Tensor]]:
        kernels, random = self.kernels, torch.Generator().manual_seed(0)
        most = max(FEWEST_VIEWS, MOST_PROJECTIONS // max(1, len(gaussians.means)))
        for index in spread_indices(len(self.cameras), most):
            camera, degree = (
                self.cameras[index].within(SIDE),
                sh_degree_of(gaussians) if noisy else 0,
            )
            visible = kernels.project(gaussians, Lens(camera, self.near, degree, self.antialiased))
            tiles = kernels.bin_tiles(visible.splats, camera.width, 0, camera.height)
            image = kernels.blend(visible.splats, tiles, _GREY)
            d_image = torch.ones(4, camera.height, camera.width)
            if noisy:
                d_image = d_image.random_(2, generator=random).mul_(2).sub_(1)
            d_image = d_image.to(image.colour)
            planes = Planes(d_image[:3], d_image[3] if noisy else None)
            yield (
                camera,
                visible,
                kernels.blend_backward(visible.splats, tiles, _GREY, image, planes),
            )


@dataclass(frozen=True)
class Usage:
    """A Gaussian is seen from only some directions, so much of its SH does not show."""

    weights: Tensor  # [N] its importance
    basis: Tensor  # [N, 15] the mean of the varying harmonics, over the views of it
    spread: Tensor  # [15, 15] their covariance about that mean, over all Gaussians

    @classmethod
    def unknown(cls, count: int) -> Usage:
        return cls(torch.ones(count), torch.zeros(count, _VARYING), torch.eye(_VARYING))

    def of_rows(self, rows: Tensor) -> Usage:
        return replace(self, weights=self.weights[rows], basis=self.basis[rows])

    def weights_above_zero(self) -> Tensor:
        """How much an error in each shows. What no camera saw may yet be seen from elsewhere."""
        return (self.weights / self.weights.mean().clamp(min=1e-20)) ** 1.3 + 0.003

    def as_constant(self, varying: Tensor, first: int = 0) -> Tensor:
        """[N, 3]: the constant SH that stands in best for varying ones [N, K, 3] from `first`."""
        basis = self.basis[:, first : first + varying.shape[1], None]
        return (basis * varying).sum(dim=1) / SH_CONSTANT

    def as_seen(self, varying: Tensor) -> Tensor:
        """Varying SH [N, K, 3], in axes along which distance is the error in the picture."""
        count = varying.shape[1]
        sizes, axes = torch.linalg.eigh(self.spread[:count, :count])
        root = axes * (sizes.clamp(min=0) + 0.01 * sizes.mean()).sqrt()
        seen: Tensor = varying.transpose(1, 2).reshape(-1, count) @ root
        return seen.reshape(len(varying), 3, count)

    def lowered(self, gaussians: Gaussians, degree: int) -> Gaussians:
        """At a lower SH degree, with the colours that they usually showed."""
        kept, lower = sh_count(degree), with_sh_degree(gaussians, degree)
        lower.sh[:, 0] += self.as_constant(gaussians.sh[:, kept:], kept - 1)
        return lower
