"""A penalty on the number of splats over each pixel, which is what blending costs.

Photos cannot tell a few solid layers from many faint ones. A splat with α ≥ 1/255 over an area of
2π·ln(255·opacity) / (ux·vy) pays for that area as a share of the image.
"""

import math

from torch import Tensor

from impasto.core.files.schema import NonNegative, Positive
from impasto.splat.regularizers.base import SplatRegularizer
from impasto.splat.render.renderer import Frame


class OverdrawRegularizer(SplatRegularizer):
    """A penalty on the area that splats cover, which makes steps and frames cheaper."""

    name = "overdraw"
    only_while_refining = True

    weight: NonNegative = 1e-4
    max_share: Positive = 0.02
    """The share of the image past which a splat pays no more. Walls and sky need
    large ones."""

    def add_splat_gradient(self, frame: Frame, d_splats: Tensor) -> None:
        unit = 2 * math.pi / frame.camera.width / frame.camera.height
        self.context.setup.kernels.overdraw_backward_add(
            frame.splats, self.weight * unit, self.max_share / unit, d_splats
        )
