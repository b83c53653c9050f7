"""A closed sphere behind the shell, so that no view has holes where no photo looked.

It comes after training, in which it would hide the holes that must be filled.
"""

import torch
from torch import Tensor
from torch.nn.functional import adaptive_avg_pool2d, normalize

from impasto.core.camera import Camera, spread_cameras
from impasto.core.gaussians import Gaussians
from impasto.core.protocols import RenderOptions, Scene, ViewSource
from impasto.splat.sky.shell import Shell, fibonacci_sphere

BEHIND = 1.2  # of the shell's radius
PHOTOS, SIDE = 20, 20  # that colours are sampled from, and samples along each one's longer side
SOFTNESS = 0.12  # radians, within which a direction's colours are averaged
LEVELLING = 3.0  # how much further a change of elevation counts, so that the horizon carries on


def backdrop(shell: Shell, scene: Scene, views: ViewSource, sh_degree: int) -> Gaussians:
    """Above the horizon it has the nearest sky's colour, and below it the furthest land's."""
    cameras = spread_cameras(views.cameras, PHOTOS)
    rays, sums = map(torch.cat, zip(*(_samples(shell, scene, c) for c in cameras), strict=True))
    directions, up = fibonacci_sphere(shell.count), torch.from_numpy(scene.up).float()
    stretch = torch.eye(3) + (LEVELLING - 1) * torch.outer(up, up)
    gaps = torch.cdist(torch.from_numpy(directions).float() @ stretch, rays @ stretch)
    sky, anything = (gaps.square_().add_(SOFTNESS**2).pow_(-3) @ sums).split(4, dim=1)
    above = torch.from_numpy(directions @ scene.up > 0)[:, None] & (sky[:, 3:] > 0)
    colours, weights = torch.where(above, sky, anything).split(3, dim=1)
    colours = (colours / weights.clamp(min=1e-20)).clamp(0, 1).numpy()
    return shell.gaussians(BEHIND * directions, colours, shell.count // 2, 0.99, sh_degree)


def _samples(shell: Shell, scene: Scene, camera: Camera) -> tuple[Tensor, Tensor]:
    """Unit rays [N, 3], and weighted colours with their weights [N, 8]: of sky, and of anything."""
    render, cells = scene.render(camera.within(4 * SIDE), RenderOptions()), camera.within(SIDE)
    seen = torch.cat([render.colour, render.alpha[None]])
    farness = (render.depth / shell.foreground).clamp(1e-4, 1)
    planes = torch.cat([seen * (render.depth > 2 * shell.foreground), seen * farness])
    sums = adaptive_avg_pool2d(planes, (cells.height, cells.width)).flatten(1).T.cpu()
    return normalize(torch.from_numpy(cells.rays_through(cells.pixel_centres())).float()), sums
