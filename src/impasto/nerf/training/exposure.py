"""Each photo's exposure and white balance, as the logarithms [3, photos] of gains."""

import torch
from torch import Tensor

from impasto.core.vignetting import MEAN_SQUARE
from impasto.nerf.training.ray_sampler import Batch

DAMPING = 1.0  # in rays of white, so that a photo with few rays in a step moves little
WEIGHT_DECAY = 0.02  # against the steps, so that what no photo insists on does not drift


def learn_exposure(
    log_gains: Tensor, batch: Batch, light: Tensor, slopes: Tensor, rate: float
) -> None:
    """From the `light` [R, 3] of the field along each ray, and the loss's slopes there."""
    terms = torch.cat([light * slopes, light.square()], dim=1)
    sums = terms.new_zeros(log_gains.shape[1], 6).index_add_(0, batch.photos, terms)
    gradient, curvature = sums.T.split(3)
    log_gains.mul_(1 - rate * WEIGHT_DECAY).addcdiv_(gradient, curvature + DAMPING, value=-rate)
    log_gains -= log_gains.mean(dim=1, keepdim=True)


def vignetting_gradients(batch: Batch, light: Tensor, slopes: Tensor, lenses: int) -> Tensor:
    """[lenses], each as `LearnedVignetting.step` takes it."""
    assert batch.radii is not None and batch.lenses is not None
    terms = (light * slopes).sum(dim=1).mul_(batch.radii - MEAN_SQUARE)
    return terms.new_zeros(lenses).index_add_(0, batch.lenses, terms, alpha=1 / light.numel())
