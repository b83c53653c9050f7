"""A penalty on the number of splats over each pixel, which is what blending costs.

Photos cannot tell a few solid layers from many faint ones. A splat with α ≥ 1/255 over an area of
2π·ln(255·opacity) / (ux·vy) pays for that area as a share of the image.
"""

import math

from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.splats import OPACITY, WHITENING
from impasto.ops.reference.projection import LEAST_ALPHA

LARGEST_SHARE = 0.02  # of the image in 2π / (ux·vy); walls and sky need their large splats


def penalise_overdraw(camera: Camera, splats: Tensor, d_splats: Tensor, weight: float) -> None:
    """Add its gradient to `d_splats`."""
    (ux, _, vy), opacities = splats[:, WHITENING].unbind(1), splats[:, OPACITY]
    d_ux, _, d_vy = d_splats[:, WHITENING].unbind(1)
    unit = 2 * math.pi / camera.width / camera.height
    areas = (ux * vy).reciprocal_().clamp_(max=LARGEST_SHARE / unit)
    opacities = opacities.clamp(min=LEAST_ALPHA)
    d_splats[:, OPACITY].addcdiv_(areas, opacities, value=weight * unit)
    areas *= opacities.div_(LEAST_ALPHA).log_()
    d_ux.addcdiv_(areas, ux, value=-weight * unit)
    d_vy.addcdiv_(areas, vy, value=-weight * unit)
