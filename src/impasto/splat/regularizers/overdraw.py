"""A penalty on the number of splats over each pixel, which is what blending costs.

Photos cannot tell a few solid layers from many faint ones. A splat with α ≥ 1/255 over an area of
2π·ln(255·opacity) / (ux·vy) pays for that area as a share of the image.
"""

import math

from torch import Tensor

from impasto.core.camera import Camera
from impasto.ops.interfaces import Kernels

LARGEST_SHARE = 0.02  # of the image in 2π / (ux·vy); walls and sky need their large splats


def penalise_overdraw(
    kernels: Kernels, camera: Camera, splats: Tensor, d_splats: Tensor, weight: float
) -> None:
    """Add its gradient to `d_splats`."""
    unit = 2 * math.pi / camera.width / camera.height
    kernels.overdraw_backward_add(splats, weight * unit, LARGEST_SHARE / unit, d_splats)
