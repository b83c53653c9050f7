"""Structural similarity (Wang et al., 2004)."""

import torch
from torch import Tensor

WINDOW_RADIUS = 5
WINDOW_SIGMA = 1.5


def _blur(image: Tensor) -> Tensor:
    taps = torch.arange(-WINDOW_RADIUS, WINDOW_RADIUS + 1).to(image)
    weights = torch.softmax(-(taps**2) / (2 * WINDOW_SIGMA**2), dim=0).tolist()
    height, width = image.shape[-2:]
    padded = torch.nn.functional.pad(image, [WINDOW_RADIUS] * 4)
    rows = torch.zeros_like(padded[..., :width])
    for tap, weight in enumerate(weights):
        rows.add_(padded[..., tap : tap + width], alpha=weight)
    blurred = torch.zeros_like(image)
    for tap, weight in enumerate(weights):
        blurred.add_(rows[..., tap : tap + height, :], alpha=weight)
    return blurred


def ssim_map(x: Tensor, y: Tensor) -> Tensor:
    """SSIM of the window around each pixel of two [C, H, W] images, padded with zeros."""
    c1, c2 = 0.01**2, 0.03**2
    mean_x, mean_y = _blur(x), _blur(y)
    variances = _blur(x * x + y * y) - mean_x**2 - mean_y**2
    covariance = _blur(x * y) - mean_x * mean_y
    brightness = (2 * mean_x * mean_y + c1) / (mean_x**2 + mean_y**2 + c1)
    return brightness * (2 * covariance + c2) / (variances + c2)
