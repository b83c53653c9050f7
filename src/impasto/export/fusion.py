"""A surface from any Scene, by fusing its rendered depth into a signed distance field."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn.functional import max_pool2d

from impasto.core.camera import Array, Camera, spread_indices
from impasto.core.errors import ImpastoError
from impasto.core.protocols import RenderOptions, Scene
from impasto.core.srgb import Levels

SIDE, MOST_VIEWS = 640, 150
REACH = 2.5  # in distances to the subject; what lies further from a camera is backdrop
LEAST_ALPHA = 0.7
STEEPEST = 8.0  # change of depth for a sideways step; beyond it, a pixel mixes two surfaces
TRUNCATION = 4.0  # voxels
LEAST_VIEWS = 3  # that must agree on a voxel
LEAST_PIECE = 0.002  # of all the triangles
_BLOCK = 8  # voxels along a side


class Mesh(NamedTuple):
    vertices: Array  # [V, 3]
    faces: NDArray[np.int64]  # [F, 3]
    colours: Levels  # [V, 3], sRGB


def require_open3d() -> Any:
    try:
        import open3d
    except (ImportError, OSError) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "open3d":
            raise ImpastoError(
                "--mesh needs Open3D. Install it with `pip install open3d`."
            ) from error
        raise ImpastoError(
            f"--mesh needs Open3D, which is installed but does not load: {error}. On Debian or "
            "Ubuntu: sudo apt install libgl1 libegl1 libgomp1 libusb-1.0-0 libx11-6"
        ) from error
    return open3d


def fuse(
    scene: Scene,
    cameras: Sequence[Camera],
    centre: Array,
    distance: float,
    detail: int,
    report: Callable[[float], None],
) -> Mesh:
    """A voxel is `distance` / `detail`. Open3D has float32, so its origin is put at `centre`."""
    open3d = require_open3d()
    core, voxel = open3d.core, 1 / detail
    layers = ("tsdf", "weight", "color"), (core.float32,) * 3, ((1,), (1,), (3,))
    grid = open3d.t.geometry.VoxelBlockGrid(*layers, voxel, _BLOCK, 10_000)
    chosen, used = spread_indices(len(cameras), MOST_VIEWS), 0
    for done, index in enumerate(chosen, start=1):
        camera = cameras[index].downscaled(max(cameras[index].width, cameras[index].height) / SIDE)
        depth, colour = surface_seen(scene, camera, distance)
        if depth[::4, ::4].any():  # Open3D looks at only these for blocks, and fails on none
            pose = np.vstack([camera.relative_to(centre).camera_from_world, [0, 0, 0, 1]])
            pose[:3, 3] /= distance
            lens = [[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]
            images = [open3d.t.geometry.Image(core.Tensor(image)) for image in (depth, colour)]
            view = core.Tensor(np.array(lens)), core.Tensor(pose), 1.0, REACH, TRUNCATION
            grid.integrate(grid.compute_unique_block_coordinates(images[0], *view), *images, *view)
            used += 1
        report(done / len(chosen))
    if not used:
        return Mesh(np.zeros((0, 3)), np.zeros((0, 3), np.int64), np.zeros((0, 3)))
    mesh = grid.extract_triangle_mesh(min(LEAST_VIEWS, used / 2) - 0.5).to_legacy()
    if len(mesh.triangles):
        pieces, sizes, _ = map(np.asarray, mesh.cluster_connected_triangles())
        mesh.remove_triangles_by_mask(sizes[pieces] < LEAST_PIECE * len(pieces))
        mesh.remove_unreferenced_vertices()
    vertices = centre + distance * np.asarray(mesh.vertices)
    return Mesh(vertices, np.array(mesh.triangles, np.int64), np.array(mesh.vertex_colors))


def surface_seen(
    scene: Scene, camera: Camera, distance: float
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Depth [H, W] in units of `distance`, zero where it is doubtful, and colour [H, W, 3]."""
    render = scene.render(camera, RenderOptions())
    depth = render.depth[None] / distance
    change = max_pool2d(depth, 3, 1, 1) + max_pool2d(-depth, 3, 1, 1)
    sure = (
        (render.alpha > LEAST_ALPHA) & (change < 2 * STEEPEST * depth / camera.fx) & (depth < REACH)
    )
    colour = (render.colour / render.alpha.clamp(min=LEAST_ALPHA)).clamp(0, 1).permute(1, 2, 0)
    return torch.where(sure, depth, 0)[0].numpy(force=True), colour.contiguous().numpy(force=True)
