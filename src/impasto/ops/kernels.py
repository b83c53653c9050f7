"""The kernel interface. Every backend must agree with the reference, which defines right."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from impasto.core.gaussians import AnyGaussians, Form
from impasto.core.splats import Lens, Loss, Parameter, Planes, Projected, Tiles
from impasto.core.view import Colour


class Kernels(Protocol):
    """Lists of rows are int64 and strictly increasing. No kernel records an autograd graph."""

    @property
    def name(self) -> str: ...

    def project(self, gaussians: AnyGaussians, lens: Lens, rows: Tensor | None = None) -> Projected:
        """The splats of those Gaussians, or of those among `rows`, that the camera can see.

        A row with a zero quaternion, or a NaN or infinity in its geometry, is left out. One whose
        colour is not finite is listed with no opacity.
        """

    def project_backward(
        self, gaussians: Form, lens: Lens, rows: Tensor, d_splats: Tensor, *, pose: bool = False
    ) -> tuple[Form, Tensor | None]:
        """Gradients of the visible `rows` alone, and of the [3, 4] camera pose on request.

        The SH gradient stops at the lens's degree.
        """

    def bin_tiles(self, splats: Tensor, width: int, top: int, bottom: int) -> Tiles:
        """Order splats by depth, ties by position, for the pixel rows from `top` up to `bottom`."""

    def blend(
        self, splats: Tensor, tiles: Tiles, background: Colour, *, depth: bool = False
    ) -> Planes:
        """Composite the splats that `tiles` was made from: colour, alpha and, if asked, depth."""

    def blend_backward(
        self,
        splats: Tensor,
        tiles: Tiles,
        background: Colour,
        image: Planes,
        d_image: Planes,
        *,
        absgrad: bool = False,
    ) -> Tensor:
        """The splats' [V, 12] gradient, given what `blend` returned and its gradient.

        The last two columns are zeros unless `absgrad` asks for them.
        """

    def photometric_loss(self, image: Tensor, target: Tensor, ssim_weight: float) -> Loss:
        """(1 − w)·L1 + w·(1 − SSIM) between [C, H, W] images, with zero-padded 11×11 windows."""

    def adam(
        self,
        parameter: Parameter,
        rows: Tensor,
        gradient: Tensor,
        rates: Tensor,
        betas: tuple[float, float],
    ) -> None:
        """Step `rows` in place, with no bias correction. Other rows keep every bit.

        `gradient` has a row for each of `rows`. It may cover only the start of a parameter's
        flattened row, and `rates`, on the host, has one entry for each float that it covers.
        """

    def project_backward_adam(
        self,
        parameters: Sequence[Parameter],
        lens: Lens,
        rows: Tensor,
        d_splats: Tensor,
        rates: Sequence[Tensor],
        betas: tuple[float, float],
    ) -> None:
        """A shortcut for `project_backward`, then `adam` on each of the Gaussians' arrays."""
