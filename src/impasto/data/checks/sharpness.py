"""How sharp a photo is, whatever its contrast."""

from torch import Tensor
from torch.nn.functional import avg_pool2d

CROP = 256  # pixels from its middle
_FLAT = 2.0  # levels; with less detail than that, a photo is neither sharp nor blurred


def sharpness(pixels: Tensor) -> float | None:
    """The finest detail of uint8 [C, H, W], over that at a third of the size. None if plain."""
    top, left = (max(0, side - CROP) // 2 for side in pixels.shape[1:])
    green = pixels[1:2, top : top + CROP, left : left + CROP].float()
    if min(green.shape[1:]) < 16:
        return None
    fine, coarse = (
        float((plane - avg_pool2d(plane, 3, 1, 1))[:, 1:-1, 1:-1].std())
        for plane in (green, avg_pool2d(green, 3))
    )
    return fine / coarse if coarse > _FLAT else None
