"""What is minimised, as a sum over pixels, with the weights of its Gauss-Newton model."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, interpolate

from impasto.ops.interfaces import Kernels

_SSIM_C2 = 0.03**2
_CELL = 4  # pixels; three cells are about as wide as SSIM's window


class Cost(NamedTuple):
    cost: Tensor  # float64 []
    gradient: Tensor  # [3, H, W]
    figures: Tensor  # float64 [2]: the means of 1 − SSIM and of the squared error


@dataclass(frozen=True)
class Objective:
    """Σ Huber(error) + ssim_weight · (1 − SSIM), where Huber is error²/2 up to `delta`."""

    delta: float
    ssim_weight: float

    def misfit(self, kernels: Kernels, image: Tensor, target: Tensor) -> Cost:
        errors = image - target
        gradient = errors.clamp(-self.delta, self.delta)
        cost = (gradient * errors.sub_(gradient, alpha=0.5)).sum(dtype=torch.float64)
        similarity = kernels.photometric_loss(image, target, 1.0)
        weight = self.ssim_weight * image.numel()
        cost += weight * similarity.figures[0]
        return Cost(cost, gradient.add_(similarity.gradient, alpha=weight), similarity.figures)

    def weights(self, image: Tensor, target: Tensor) -> Tensor:
        """Each pixel's curvature. Near a fit, 1 − SSIM is var(error) / (2·var(target) + C₂)."""
        weights = (image - target).abs_().clamp_(min=self.delta).reciprocal_().mul_(self.delta)
        if self.ssim_weight:
            cells = avg_pool2d(torch.stack([target, target.square()]), _CELL, ceil_mode=True)
            mean, squares = avg_pool2d(cells, 3, 1, 1, count_include_pad=False)
            stiffness = 2 * self.ssim_weight / (2 * (squares - mean.square()) + _SSIM_C2)
            weights += interpolate(stiffness[None], target.shape[1:], mode="bilinear")[0]
        return weights
