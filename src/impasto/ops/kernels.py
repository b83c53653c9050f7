"""The kernel interface. Every backend must agree with the reference, which defines right."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor

from impasto.core.codes import Codes, Comparison
from impasto.core.gaussians import (
    AnyGaussians,
    FactoredGaussians,
    Form,
    Gaussians,
    MovingGaussians,
    Sliced,
)
from impasto.core.splats import Lens, Loss, Parameter, Planes, Projected, Tiles
from impasto.core.view import Colour
from impasto.ops.field_kernels import FieldKernels


class CurvatureKernels(Protocol):
    """Products with the Jacobian K of the image's colours, for Gauss-Newton.

    `changes` and `totals` of Gaussians have every row, so that views can share them.
    """

    def project_tangent(
        self, gaussians: Gaussians, lens: Lens, rows: Tensor, changes: Gaussians
    ) -> Tensor:
        """The first-order change in the splats [V, 10] of the visible `rows`."""

    def project_backward_add(
        self, gaussians: Gaussians, lens: Lens, rows: Tensor, d_splats: Tensor, totals: Gaussians
    ) -> None:
        """A shortcut for `project_backward`, then adding its gradients to those rows."""

    def project_diagonal_add(
        self, gaussians: Gaussians, lens: Lens, rows: Tensor, curvatures: Tensor, totals: Gaussians
    ) -> None:
        """Add the diagonal of Jᵀ·curvature·J, where J is a splat's Jacobian by its Gaussian."""

    def blend_tangent(
        self, splats: Tensor, tiles: Tiles, background: Colour, changes: Tensor
    ) -> Tensor:
        """K·changes: the first-order change in the colours [3, H, W]."""

    def blend_normal(
        self, splats: Tensor, tiles: Tiles, background: Colour, changes: Tensor, weights: Tensor
    ) -> Tensor:
        """Kᵀ·(weights · K·changes) as a [V, 12] gradient, with no image in between."""

    def blend_curvature(
        self, splats: Tensor, tiles: Tiles, background: Colour, image: Tensor, weights: Tensor
    ) -> Tensor:
        """[V, 45]: each splat's own block of Kᵀ·diag(weights)·K, given the blended colours."""


class SplittingKernels(Protocol):
    def splitting_add(
        self, means: Tensor, lens: Lens, visible: Projected, d_splats: Tensor, totals: Tensor
    ) -> None:
        """Add one view's Σ ∂L/∂α · ∇²α, the Hessian being by the mean, to `totals` [N, 6]."""

    def least_eigenpairs(self, matrices: Tensor) -> Tensor:
        """[N, 4]: the least eigenvalue of each symmetric matrix [N, 6], then its unit vector."""


class SlicingKernels(Protocol):
    def slice(self, moving: MovingGaussians, time: float) -> Sliced:
        """A row is alive while its opacity is above 1/255. The result shares the SH."""

    def slice_backward(
        self,
        moving: MovingGaussians,
        time: float,
        rows: Tensor,
        d_gaussians: FactoredGaussians,
        d_velocities: Tensor,
    ) -> MovingGaussians:
        """From gradients of the living `rows` alone to theirs, for a loss that sees each factor A
        only as A·Aᵀ."""


class CodeKernels(Protocol):
    """`codes` has a row for each splat."""

    def blend_codes(self, splats: Tensor, tiles: Tiles, codes: Codes, atoms: int) -> Tensor:
        """The coefficients [atoms, H, W], over no background."""

    def blend_codes_backward(
        self, splats: Tensor, tiles: Tiles, indices: Tensor, d_image: Tensor
    ) -> Tensor:
        """The gradient [V, 4] of the weights of codes that have four."""

    def blend_cosines(
        self, splats: Tensor, tiles: Tiles, codes: Codes, comparison: Comparison, background: Colour
    ) -> tuple[Planes, Tensor]:
        """A shortcut for `blend` with depth, and for `blend_codes` of four and then
        `comparison.cosines`: [Q, H, W], for Q up to 8."""


class SplatKernels(Protocol):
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

    def bin_tiles(
        self, splats: Tensor, width: int, top: int, bottom: int, *, rough: bool = False
    ) -> Tiles:
        """Order splats by depth, ties by position, for the pixel rows from `top` up to `bottom`.

        With `rough` tiles, a backend that gains by it may leave out a splat where its α is below
        ROUGH_ALPHA, and stop a pixel with less light than ROUGH_LIGHT. Both passes do so alike,
        and so do all bands that are cut at multiples of ROUGH_BAND_STEP.
        """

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

    def overdraw_backward_add(
        self, splats: Tensor, weight: float, largest_area: float, d_splats: Tensor
    ) -> None:
        """Add the gradient of weight · Σ area · ln(255 · opacity), where area = 1 / (ux · vy).

        A larger splat is pushed as hard as one of `largest_area`, in proportion to its size.
        """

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


class Kernels(
    SplatKernels,
    CodeKernels,
    CurvatureKernels,
    SplittingKernels,
    SlicingKernels,
    FieldKernels,
    Protocol,
):
    """Lists of rows are int64 and strictly increasing. No kernel records an autograd graph."""

    @property
    def name(self) -> str: ...
