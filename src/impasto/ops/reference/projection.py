"""From 3D Gaussians to screen splats, in plain differentiable torch."""

import math

import torch
from torch import Tensor

from impasto.core.arrays.splats import CENTRE, DEPTH, OPACITY, WHITENING, RasterSettings
from impasto.core.camera import Camera
from impasto.core.gaussians import AnyGaussians, FactoredGaussians, Gaussians, sh_count

JACOBIAN_REACH = 1.3  # of the half field of view
LEAST_ALPHA = 1 / 255


def rotation_matrices(quats: Tensor) -> Tensor:
    w, x, y, z = (quats / quats.norm(dim=1, keepdim=True)).unbind(1)
    entries = [
        1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y),
        2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x),
        2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y),
    ]  # fmt: skip
    return torch.stack(entries, dim=1).reshape(-1, 3, 3)


def factored(gaussians: AnyGaussians) -> FactoredGaussians:
    if isinstance(gaussians, FactoredGaussians):
        return gaussians
    means, scales, quats, opacities, sh = gaussians
    if isinstance(gaussians, Gaussians):
        scales, opacities = scales.exp(), opacities.sigmoid()
    return FactoredGaussians(means, rotation_matrices(quats) * scales[:, None], opacities, sh)


def planes_of(gaussians: AnyGaussians, pose: Tensor) -> Tensor:
    """[N, 4], as `project_planes` has them. Cofactors stand in for the inverse of each factor."""
    means, factors, *_ = factored(gaussians)
    factors = factors / factors.norm(dim=(1, 2), keepdim=True)
    cofactors = torch.linalg.cross(factors.roll(-1, 1), factors.roll(-2, 1))
    offsets = means + pose[:, 3] @ pose[:, :3]
    whitened = (cofactors * torch.nn.functional.normalize(offsets)[..., None]).sum(dim=1)
    away = (cofactors * whitened[:, None]).sum(dim=2)
    normals = -away * (away.square().sum(dim=1, keepdim=True) + 1e-30).rsqrt()
    turned = (pose[:, :3] * normals[:, None]).sum(dim=2)
    return torch.column_stack([turned, -(normals * offsets).sum(dim=1)])


def harmonics(directions: Tensor) -> Tensor:
    """The 16 real spherical harmonics of unit vectors, with the signs that 3DGS files assume."""
    x, y, z = directions.unbind(1)
    bands: list[list[tuple[float, Tensor]]] = [
        [(1, torch.ones_like(x))],
        [(3, -y), (3, z), (3, -x)],
        [
            (15, x * y), (15, -y * z), (5 / 4, 3 * z**2 - 1), (15, -x * z),
            (15 / 4, x**2 - y**2),
        ],
        [
            (35 / 8, y**3 - 3 * x**2 * y), (105, x * y * z), (21 / 8, y - 5 * y * z**2),
            (7 / 4, 5 * z**3 - 3 * z), (21 / 8, x - 5 * x * z**2), (105 / 4, z * (x**2 - y**2)),
            (35 / 8, 3 * x * y**2 - x**3),
        ],
    ]  # fmt: skip
    terms = [math.sqrt(weight / (4 * math.pi)) * term for band in bands for weight, term in band]
    return torch.stack(terms, dim=1)


def jacobians_of(points: Tensor, camera: Camera, rotation: Tensor) -> Tensor:
    """[N, 2, 3]: of a splat's centre by its mean, for points in the camera's coordinates."""
    focal, size = torch.tensor(
        [[camera.fx, camera.fy], [camera.width, camera.height]], dtype=torch.float64
    ).to(points)
    limit, depths = JACOBIAN_REACH * size / (2 * focal), points[:, 2:]
    held = (points[:, :2] / depths).clamp(-limit, limit)
    jacobians: Tensor = (focal / depths)[..., None] * (rotation[:2] - held[..., None] * rotation[2])
    return jacobians


def splats_of(gaussians: AnyGaussians, raster: RasterSettings, pose: Tensor) -> Tensor:
    """Every Gaussian's splat, visible or not. `pose` stands in for the camera's own."""
    means, factors, opacities, sh = factored(gaussians)
    camera, rotation, shift = raster.camera, pose[:, :3], pose[:, 3]
    focal = means.new_tensor([camera.fx, camera.fy])
    points = means @ rotation.T + shift
    depths = points[:, 2:]
    slopes = points[:, :2] / depths
    centres = slopes * focal + means.new_tensor([camera.cx, camera.cy])

    jacobians = jacobians_of(points, camera, rotation)
    across, down = (jacobians @ factors).unbind(1)  # the covariance is their Gram matrix
    xx, xy, yy = (
        (across * across).sum(1),
        (across * down).sum(1),
        (down * down).sum(1) + raster.blur,
    )
    sharp_determinant = torch.linalg.cross(across, down).square().sum(1)
    determinant = sharp_determinant + raster.blur * (xx + yy)
    ux = (yy / determinant).sqrt()
    if raster.antialiased:
        opacities = opacities * (sharp_determinant / determinant).sqrt()

    count = sh_count(raster.sh_degree)
    offsets = means + shift @ rotation
    basis = harmonics(offsets / offsets.norm(dim=1, keepdim=True))[:, :count]
    colours = (0.5 + (basis[..., None] * sh[:, :count]).sum(1)).clamp(min=0)
    shapes = torch.stack([ux, -xy / yy * ux, yy.rsqrt(), opacities], dim=1)
    return torch.cat([centres, shapes, colours, depths], dim=1)


def reach_of(splats: Tensor) -> Tensor:
    """[V, 2]: half the sides of the box outside which α < 1/255; NaN if it is so everywhere."""
    ux, uy, vy = splats[:, WHITENING].unbind(1)
    down = vertical_reach(splats)
    return torch.stack([down * torch.hypot(uy, vy) / ux, down], dim=1)


def vertical_reach(splats: Tensor) -> Tensor:
    return (2 * (splats[:, OPACITY] / LEAST_ALPHA).log()).sqrt() / splats[:, WHITENING.stop - 1]


def is_visible(splats: Tensor, raster: RasterSettings) -> Tensor:
    """Whether a splat is past the near plane, and its box meets the image."""
    reach, size = (
        reach_of(splats),
        torch.tensor([raster.camera.width, raster.camera.height]).to(splats),
    )
    meets = (splats[:, CENTRE] + reach > 0) & (splats[:, CENTRE] - reach < size)
    sound = (reach > 0) & reach.isfinite()
    return (sound & meets).all(1) & splats[:, DEPTH].isfinite() & (splats[:, DEPTH] > raster.near)
