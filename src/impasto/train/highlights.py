"""Pictures of a query's answer."""

import torch
from torch import Tensor

from impasto.core.protocols import MASK, RELEVANCY, Render

_COLD, _HOT = 0.4, 0.65  # relevancies; texts seldom pass the second, and examples soon do
_DIMMED = 0.25
_HEAT_OFFSETS = (0.0, 1.0, 2.0)


def heat_map(render: Render) -> Tensor:
    """Red, yellow and then white as relevancy rises, over the scene in dim grey."""
    heat = (render.layers[RELEVANCY] - _COLD).mul_(2.4 / (_HOT - _COLD)).clamp_(max=2.4)
    glow = torch.stack([heat - offset for offset in _HEAT_OFFSETS]).clamp_(0, 1)
    return glow.mul_(0.7).add_(render.colour[1], alpha=0.4)


def spotlight(render: Render) -> Tensor:
    """The mask in colour, and all else in dim grey."""
    return render.colour.where(render.layers[MASK], _DIMMED * render.colour[1])
