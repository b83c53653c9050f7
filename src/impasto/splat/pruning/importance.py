"""How much, and from which directions, cameras see each Gaussian."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from impasto.core.arrays.splats import DEPTH, OPACITY, Layers
from impasto.core.camera import Camera, spread_cameras
from impasto.core.gaussians import (
    MAX_SH_DEGREE,
    SH_CONSTANT,
    Gaussians,
    sh_count,
    sh_degree_of,
    with_sh_degree,
)
from impasto.core.view import GREY
from impasto.ops.reference.projection import harmonics
from impasto.splat.motion import Motion
from impasto.splat.render.renderer import Frame, Renderer
from impasto.splat.sky.distance import backdrop_rows

SIDE = 512  # pixels on the longer side of the images, at most
FEWEST_VIEWS, MOST_PROJECTIONS = 24, 30_000_000  # large scenes are measured from fewer cameras
_VARYING = sh_count(MAX_SH_DEGREE) - 1
_ROWS_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class ImportanceEstimator:
    renderer: Renderer
    cameras: Sequence[Camera]
    motion: Motion | None = None  # of the Gaussians that they are shown, each at its own time
    side: int = SIDE

    def importance(self, gaussians: Gaussians) -> Tensor:
        """Σ α·T over all pixels."""
        total = torch.zeros_like(gaussians.opacity_logits)
        for frame, d_splats in self._gradients(gaussians, noisy=False):
            total.index_add_(0, frame.rows, d_splats[:, DEPTH])
        return _sparing_the_backdrop(total, gaussians)

    def pruning_scores(self, gaussians: Gaussians) -> Tensor:
        return pruning_scores_of(*self.importance_and_cost(gaussians), gaussians)

    def importance_and_cost(self, gaussians: Gaussians) -> tuple[Tensor, Tensor]:
        """The cost is, to first order, the squared change in colour and alpha if one were gone.

        For an image of random signs v, the mean of (v·J)² is |J|², so one backward pass gives it.
        Unlike importance, it is low for a Gaussian that hides only more of its own colour.
        """
        importance, cost = gaussians.opacity_logits.new_zeros(2, len(gaussians.means))
        for frame, d_splats in self._gradients(gaussians, noisy=True):
            rows, splats = frame.rows, frame.splats
            importance.index_add_(0, rows, d_splats[:, DEPTH])
            cost.index_add_(0, rows, (splats[:, OPACITY] * d_splats[:, OPACITY]).square())
        return importance, cost

    def usage(self, gaussians: Gaussians) -> ShUsage:
        weights = torch.zeros_like(gaussians.opacity_logits)
        sums = weights.new_zeros(len(weights), _VARYING)
        products = weights.new_zeros(_VARYING, _VARYING)
        for frame, d_splats in self._gradients(gaussians, noisy=False):
            eye = torch.from_numpy(frame.camera.eye).to(weights)
            for seen in (d_splats[:, DEPTH] > 0).nonzero()[:, 0].split(_ROWS_AT_ONCE):
                rows, weight = frame.rows[seen], d_splats[seen, DEPTH]
                offsets = gaussians.means[rows] - eye
                basis = harmonics(offsets / offsets.norm(dim=1, keepdim=True))[:, 1:]
                weighted = weight[:, None] * basis
                weights.index_add_(0, rows, weight)
                sums.index_add_(0, rows, weighted)
                products += weighted.T @ basis
        means = sums / weights[:, None].clamp(min=1e-20)
        spread = (products - sums.T @ means) / weights.sum().clamp(min=1e-20)
        return ShUsage(weights.cpu(), means.cpu(), spread.cpu())

    def _gradients(self, gaussians: Gaussians, *, noisy: bool) -> Iterator[tuple[Frame, Tensor]]:
        """Splats are blended at no depth, so that the depth image's gradient disturbs no other,
        and comes back as each one's importance."""
        renderer, random = self.renderer, torch.Generator().manual_seed(0)
        most = max(FEWEST_VIEWS, MOST_PROJECTIONS // max(1, len(gaussians.means)))
        if self.motion is not None:  # a Gaussian may show at one moment only
            most = max(most, len({camera.time for camera in self.cameras}))
        degree = sh_degree_of(gaussians) if noisy else 0
        for camera in (whole.within(self.side) for whole in spread_cameras(self.cameras, most)):
            now = gaussians if self.motion is None else self.motion.applied(gaussians, camera.time)
            frame = renderer.frame(now, renderer.settings(camera, degree), GREY, depth=True)
            frame.splats[:, DEPTH] = 0
            signs = torch.zeros(4, camera.height, camera.width)
            if noisy:
                signs = signs.random_(2, generator=random).mul_(2).sub_(1)
            signs = signs.to(frame.splats, non_blocking=True)
            yield frame, frame.backward(Layers(signs[:3], signs[3], torch.ones_like(signs[3])))


@dataclass(frozen=True)
class ShUsage:
    """A Gaussian is seen from only some directions, so much of its SH does not show."""

    weights: Tensor  # [N] its importance
    basis: Tensor  # [N, 15] the mean of the varying harmonics, over the views of it
    spread: Tensor  # [15, 15] their covariance about that mean, over all Gaussians

    @classmethod
    def unknown(cls, count: int) -> ShUsage:
        return cls(torch.ones(count), torch.zeros(count, _VARYING), torch.eye(_VARYING))

    def of_rows(self, rows: Tensor) -> ShUsage:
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
        root = axes * (sizes.clamp_(min=0) + 0.01 * sizes.mean()).sqrt()
        seen: Tensor = varying.transpose(1, 2).reshape(-1, count) @ root
        return seen.reshape(len(varying), 3, count)

    def lowered(self, gaussians: Gaussians, degree: int) -> Gaussians:
        """At a lower SH degree, with the colours that they usually showed."""
        kept, lower = sh_count(degree), with_sh_degree(gaussians, degree)
        lower.sh[:, 0] += self.as_constant(gaussians.sh[:, kept:], kept - 1)
        return lower


def pruning_scores_of(importance: Tensor, cost: Tensor, gaussians: Gaussians) -> Tensor:
    """What to rank Gaussians by. The cost of removal alone would drop both of two twins."""
    return _sparing_the_backdrop(importance.clamp(min=0).sqrt() * cost ** (1 / 3), gaussians)


def _sparing_the_backdrop(scores: Tensor, gaussians: Gaussians) -> Tensor:
    """It shows only where no camera looks. So it is kept, whole, while it is under a tenth."""
    if count := len(rows := backdrop_rows(gaussians.means)):
        scores[rows] = scores.topk(min(len(scores), 9 * count)).values[-1]
    return scores
