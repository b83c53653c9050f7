"""How much of an image each splat accounts for."""

from torch import Tensor

from impasto.core.arrays.splats import COLOUR, Layers
from impasto.splat.render.renderer import Frame


def covered(frame: Frame, planes: Tensor) -> Tensor:
    """[V, 3]: Σ α·T·plane over the pixels of planes [3, H, W], which is a gradient by colour."""
    return frame.backward(Layers(planes))[:, COLOUR]
