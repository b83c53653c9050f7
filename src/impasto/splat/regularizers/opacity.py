"""A small, steady penalty on the mean opacity.

It takes the place of 3DGS's opacity resets, from which a short run has no time to recover.
"""

from torch import Tensor

from impasto.core.arrays.splats import OPACITY
from impasto.core.files.schema import NonNegative
from impasto.splat.regularizers.base import SplatRegularizer
from impasto.splat.render.renderer import Frame


class OpacityRegularizer(SplatRegularizer):
    """A penalty on opacity, under which Gaussians that add nothing fade."""

    name = "opacity"
    only_while_refining = True

    weight: NonNegative = 0.002

    def add_splat_gradient(self, frame: Frame, d_splats: Tensor) -> None:
        d_splats[:, OPACITY].add_(self.weight / max(1, self.context.table.total))
