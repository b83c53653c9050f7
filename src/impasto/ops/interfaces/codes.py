"""The kernels of language fields."""

from typing import Protocol

from torch import Tensor

from impasto.core.arrays.codes import Codes, CosineQuery
from impasto.core.arrays.splats import Layers, Tiles
from impasto.core.view import Colour


class CodeKernels(Protocol):
    """`codes` has a row for each splat."""

    def blend_codes(self, splats: Tensor, tiles: Tiles, codes: Codes, atoms: int) -> Tensor:
        """The coefficients [atoms, H, W], over no background."""

    def blend_codes_backward(
        self, splats: Tensor, tiles: Tiles, indices: Tensor, d_image: Tensor
    ) -> Tensor:
        """The gradient [V, 4] of the weights of codes that have four."""

    def blend_cosines(
        self,
        splats: Tensor,
        tiles: Tiles,
        codes: Codes,
        comparison: CosineQuery,
        background: Colour,
    ) -> tuple[Layers, Tensor]:
        """A shortcut for `blend` with depth, and for `blend_codes` of four and then
        `comparison.cosines`: [Q, H, W], for Q up to 8."""
