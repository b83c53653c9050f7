"""Holds the rendered depth to each photo's depth map."""

import torch
from torch import Tensor

from impasto.core.arrays.splats import LossAndGradient
from impasto.core.files.schema import NonNegative, Positive
from impasto.splat.losses.base import Loss
from impasto.splat.sampling import Target

_FAINT = 0.1  # an alpha, below which a pixel's mean depth is mostly noise


class DepthMapLoss(Loss):
    """The mean of confidence · |log(rendered / given)|, which no unit or distance changes."""

    name = "depth_map"
    halo = 0

    weight: NonNegative = 0.2
    decay: Positive = 0.1
    """The factor by which its weight falls over the run, as the photos take over."""

    def value_and_gradient(self, planes: Tensor, target: Target) -> LossAndGradient:
        figures, gradient = planes.new_zeros(2, dtype=torch.float64), torch.zeros_like(planes)
        if target.view.depth is None:
            return LossAndGradient(figures, gradient)
        given, weights = target.resample(target.view.depth)
        alpha, summed = planes[3:].clamp(min=1e-20)
        weights = weights * (alpha > _FAINT) * (self.decay**target.progress / given.numel())
        if target.view.mask is not None:
            weights *= target.view.mask
        errors = (summed / (alpha * given)).log_()
        figures[0] = (weights * errors.abs()).sum()
        slopes = weights * errors.sign()
        gradient[3], gradient[4] = -slopes / alpha, slopes / summed
        return LossAndGradient(figures, gradient)
