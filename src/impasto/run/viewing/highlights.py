"""Pictures of a query's answer."""

from torch import Tensor

from impasto.core.protocols import MASK, RELEVANCY, Render
from impasto.run.pictures import heat_colours

_COLD, _HOT = 0.4, 0.65  # relevancies; texts seldom pass the second, and examples soon do
_DIMMED = 0.25
_HOTTEST = 0.8  # of the way to white


def heat_map(render: Render) -> Tensor:
    """Red, yellow and then white as relevancy rises, over the scene in dim grey."""
    heat = (render.layers[RELEVANCY] - _COLD).mul_(_HOTTEST / (_HOT - _COLD)).clamp_(max=_HOTTEST)
    return heat_colours(heat).mul_(0.7).add_(render.colour[1], alpha=0.4)


def spotlight(render: Render) -> Tensor:
    """The mask in colour, and all else in dim grey."""
    return render.colour.where(render.layers[MASK], _DIMMED * render.colour[1])
