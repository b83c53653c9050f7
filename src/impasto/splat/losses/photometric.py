"""L1 and SSIM against the photo, as in 3DGS. It also measures the error behind the logged PSNR."""

from torch import Tensor

from impasto.core.arrays.splats import LossAndGradient
from impasto.core.config import Fraction
from impasto.ops.reference.similarity import WINDOW_RADIUS
from impasto.splat.losses.base import Loss
from impasto.splat.sampling import Target


class PhotometricLoss(Loss):
    """The difference from the photo: L1, and 1 − SSIM."""

    name = "photometric"
    needs = frozenset()
    # A pixel's gradient comes from the windows that hold it, and they read as far again.
    halo = 2 * WINDOW_RADIUS

    ssim_weight: Fraction = 0.3
    """The share of 1 − SSIM."""

    def value_and_gradient(self, planes: Tensor, target: Target) -> LossAndGradient:
        kernels = self.context.setup.kernels
        photo = kernels.photo_target(planes, target.view, target.background)
        return kernels.photometric_loss(planes, photo, self.ssim_weight)
