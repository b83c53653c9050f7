"""How much of an image each splat accounts for."""

from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.splats import COLOUR
from impasto.ops.interfaces import Kernels
from impasto.splat.render.bands import Band

_BLACK = (0.0, 0.0, 0.0)


def covered(kernels: Kernels, splats: Tensor, camera: Camera, planes: Tensor) -> Tensor:
    """[V, 3]: Σ α·T·plane over the pixels of planes [3, H, W], which is a gradient by colour."""
    band = Band(kernels, splats, camera)
    return band.backward(_BLACK, band.blend(_BLACK), planes, absgrad=False)[:, COLOUR]
