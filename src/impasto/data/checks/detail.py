"""Whether two pictures show the same detail, whatever their broad shapes and colours."""

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

WINDOW = 7  # pixels
_FLAT = 0.01**2  # a variance; two pictures that are both flatter than this agree


def detail_correlation(first: Tensor, second: Tensor, counted: Tensor | None = None) -> float:
    """Of two images [C, H, W], once each pixel's neighbourhood mean is taken out."""
    pair = torch.stack([first, second])
    details = pair - avg_pool2d(pair, WINDOW, 1, WINDOW // 2, count_include_pad=False)
    ours, theirs = details if counted is None else details[..., counted]
    variances = (ours.square().mean() + _FLAT) * (theirs.square().mean() + _FLAT)
    return float(((ours * theirs).mean() + _FLAT) / variances.sqrt())
