"""What lies under a pixel: a point of the surface, or the object that it is on."""

from dataclasses import replace

import numpy as np
import scipy

from impasto.core.camera import Array, Camera
from impasto.core.errors import ImpastoError
from impasto.core.gaussians import Gaussians
from impasto.core.protocols import MEDIAN_DEPTH, RenderOptions, Scene
from impasto.core.trim import VOXELS, Cut
from impasto.run.viewing.layers import surface_depth

SOLID = 0.3  # an opacity, from which a Gaussian can join two voxels
SUPPORT = 3.0  # times the area of the usual layer, from which a level one is what things stand on


def point_at(scene: Scene, camera: Camera, x: float, y: float) -> Array:
    pixel = replace(camera, cx=camera.cx - x + 0.5, cy=camera.cy - y + 0.5, width=1, height=1)
    depth = float(surface_depth(scene.render(pixel, RenderOptions(layers=(MEDIAN_DEPTH,)))))
    if not depth > 0:
        raise ImpastoError("There is nothing solid there. Click on a surface.")
    point: Array = camera.eye + depth * camera.rays_through(np.array([[x, y]]))[0]
    return point


def object_at(gaussians: Gaussians, point: Array, radius: float, axes: Array) -> Cut:
    """All that is joined to `point` within `radius`, but for a floor or a table under it.

    The last row of `axes` is up.
    """
    rows = axes * VOXELS / (2 * radius)
    matrix = np.column_stack([rows, VOXELS / 2 - rows @ point])
    solid = gaussians.means[gaussians.opacity_logits.sigmoid() > SOLID].numpy(force=True)
    cells = solid @ rows.T + matrix[:, 3]
    cells = cells[np.linalg.norm(cells - VOXELS / 2, axis=1) < VOXELS / 2].astype(int)
    grid, middle = np.zeros((VOXELS,) * 3, bool), VOXELS // 2
    grid[tuple(cells.T)] = grid[middle, middle, middle] = True
    grid = scipy.ndimage.binary_dilation(grid, np.ones((3, 3, 3)))
    areas = grid.sum(axis=(0, 1))
    floor = int(areas[: middle - 2].argmax())
    if areas[floor] > SUPPORT * np.median(areas[floor : middle + 1]):
        top = floor + int((areas[floor:] < areas[floor] / 2).argmax())
        grid[..., : min(top, middle)] = False
    pieces = scipy.ndimage.label(grid)[0]
    piece = pieces == pieces[middle, middle, middle]
    # Its faint Gaussians lie further out, but none is taken from under it.
    outwards = np.ones((3, 3, 3), bool)
    outwards[..., 0] = False
    return Cut.of("voxels", matrix, np.argwhere(scipy.ndimage.binary_dilation(piece, outwards)))
