"""Photos and seed points of a scene.

The pixels of several cameras of one size are traced together, since NumPy's cost per call would
dwarf the work on a small image.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from impasto.core.camera import Array, Camera
from impasto.core.view import SeedPoints
from impasto.demo.scene import DemoScene
from impasto.demo.shading import look
from impasto.demo.vectors import GAMMA, Floats, Indices, unit

_EDGE_CONTRAST = 0.085  # between neighbours, of the display range: above it a pixel is resampled
_SUBPIXELS = np.array([[-1, -3], [3, -1], [1, 3], [-3, 1]]) / 8  # a rotated grid
_SHOULDER = 0.7  # brighter light is compressed, so that highlights do not clip
_SEED_JITTER = 1.5e-3  # of the distance from the camera


def photograph(scene: DemoScene, cameras: Sequence[Camera]) -> NDArray[np.uint8]:
    """Anti-aliased images [V, H, W, 3]."""
    shape = (len(cameras), cameras[0].height, cameras[0].width)
    views, rows, columns = np.indices(shape).reshape(3, -1)
    centres = np.column_stack([columns, rows]).astype(np.float64) + 0.5
    colours = _displayed(look(scene, *_rays(cameras, views, centres))[0])

    edges = np.flatnonzero(_on_edges(colours.reshape(3, *shape)))
    subpixels = (centres[edges, None] + _SUBPIXELS).reshape(-1, 2)
    samples, _ = look(scene, *_rays(cameras, views[edges].repeat(len(_SUBPIXELS)), subpixels))
    total = _displayed(samples).reshape(3, len(edges), len(_SUBPIXELS)).sum(axis=2)
    colours[:, edges] = (colours[:, edges] + total) / (len(_SUBPIXELS) + 1)
    return _bytes(colours).reshape(*shape, 3)


def sample_seeds(scene: DemoScene, cameras: Sequence[Camera], count: int) -> SeedPoints:
    """Points that the cameras see, a little off their surfaces, as triangulated ones are."""
    random = np.random.RandomState(0)
    views = np.arange(count) * len(cameras) // count
    pixels = random.random_sample((count, 2)) * [cameras[0].width, cameras[0].height]
    origins, directions = _rays(cameras, views, pixels)
    colours, points = look(scene, origins, directions)
    spread = _SEED_JITTER * np.linalg.norm(points - origins, axis=0)
    positions = points + spread * random.standard_normal(points.shape)
    return SeedPoints(positions.T, _bytes(_displayed(colours)))


def _rays(cameras: Sequence[Camera], views: Indices, pixels: Array) -> tuple[Floats, Floats]:
    """Origins and directions through `pixels` [N, 2] of the cameras `views` [N], which ascend."""
    origins, directions = np.empty((2, 3, len(views)), dtype=np.float32)
    bounds = np.searchsorted(views, np.arange(len(cameras) + 1))
    for camera, start, stop in zip(cameras, bounds, bounds[1:], strict=False):
        x, y = pixels[start:stop].T
        right, down, forward = camera.rotation[:, :, None]
        slope_x, slope_y = (x - camera.cx) / camera.fx, (y - camera.cy) / camera.fy
        origins[:, start:stop] = camera.eye[:, None]
        directions[:, start:stop] = right * slope_x + down * slope_y + forward
    return origins, unit(directions)


def _on_edges(images: Floats) -> NDArray[np.bool_]:
    """[V, H, W] from [3, V, H, W]."""
    across = np.abs(np.diff(images, axis=3)).max(axis=0) > _EDGE_CONTRAST
    down = np.abs(np.diff(images, axis=2)).max(axis=0) > _EDGE_CONTRAST
    edges = np.zeros(images.shape[1:], dtype=np.bool_)
    edges[:, :, 1:] |= across
    edges[:, :, :-1] |= across
    edges[:, 1:] |= down
    edges[:, :-1] |= down
    return edges


def _displayed(linear: Floats) -> Floats:
    headroom = 1 - _SHOULDER
    excess = headroom * np.tanh(np.maximum(linear - _SHOULDER, 0) / headroom)
    displayed: Floats = (linear.clip(0, _SHOULDER) + excess) ** (1 / GAMMA)
    return displayed


def _bytes(colours: Floats) -> NDArray[np.uint8]:
    return np.ascontiguousarray(np.rint(255 * colours.T), dtype=np.uint8)
