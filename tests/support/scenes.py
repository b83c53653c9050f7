"""Small random scenes, and comparisons that allow for float32."""

import numpy as np
import torch

from impasto.core.arrays.splats import RasterSettings
from impasto.core.camera import Camera
from impasto.core.gaussians import ActivatedGaussians, Gaussians, MovingGaussians, sh_count
from impasto.ops.reference import ReferenceKernels
from impasto.ops.reference.projection import factored

REFERENCE = ReferenceKernels()
BACKGROUND = (0.2, 0.5, 0.9)
FORMS = {
    "stored": lambda g: g,
    "activated": lambda g: ActivatedGaussians(
        g.means, g.log_scales.exp(), g.quats, g.opacity_logits.sigmoid(), g.sh
    ),
    "factored": factored,
}


def noise(seed, *shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def random_gaussians(count, seed=0, degree=3, size=-2.3):
    """Around the origin, some of them beside and behind the camera of `lens_for`."""
    return Gaussians(
        noise(seed, count, 3) * 1.3,
        noise(seed + 1000, count, 3) * 0.7 + size,
        noise(seed + 2000, count, 4),
        noise(seed + 3000, count) * 3,
        noise(seed + 4000, count, sh_count(degree), 3) * 0.5,
    )


def random_moving(count, seed=0, degree=3):
    """Alive for a while at times of about −2 to 2, and turned every way."""
    still, times = random_gaussians(count, seed, degree), noise(seed + 5000, count, 2)
    return MovingGaussians(
        torch.cat([still.means, times[:, :1]], dim=1),
        torch.cat([still.log_scales, times[:, 1:] / 2 - 0.5], dim=1),
        noise(seed + 6000, count, 8),
        still.opacity_logits,
        still.sh,
    )


def noise_like(arrays, seed=0):
    return arrays._make(noise(seed + i, *a.shape).to(a) for i, a in enumerate(arrays))


def lens_for(width=70, height=45, degree=3, antialiased=False, eye=(1.0, -0.8, -3.0)):
    """A camera with unequal focal lengths and an off-centre principal point."""
    pose = Camera.looking_at(eye, np.zeros(3), (0.2, -1, 0), 1, 1, 1).camera_from_world
    focal = 0.9 * max(width, height)
    camera = Camera(pose, focal, 1.1 * focal, 0.47 * width, 0.55 * height, width, height)
    return RasterSettings(camera, 0.2, degree, antialiased)


def doubled(arrays):
    return arrays._make(None if array is None else array.double() for array in arrays)


def render(kernels, gaussians, raster, depth=True):
    splats = kernels.project(gaussians, raster).splats
    tiles = kernels.bin_tiles(splats, raster.camera.width, 0, raster.camera.height)
    return kernels.blend(splats, tiles, BACKGROUND, depth=depth)


def assert_same_image(actual, expected, scale=1.0):
    """Equal but for the early stop, and for a few pixels where a splat flips at α = 1/255."""
    error = (actual.double() - expected).abs() / scale
    assert actual.shape == expected.shape
    assert error.max() < 4 / 255
    assert (error > 4e-4).sum() <= 3 + error.numel() // 1000


def assert_same_rows(actual, expected, tolerance=1e-3):
    """Each row is within `tolerance` of its own size, or of a small part of the typical row's."""
    assert actual.shape == expected.shape
    if expected.numel():
        errors = (actual.double() - expected).reshape(len(actual), -1).norm(dim=1)
        sizes = expected.reshape(len(actual), -1).norm(dim=1)
        assert (errors / (sizes + 0.05 * sizes.mean() + 1e-30)).max() < tolerance
