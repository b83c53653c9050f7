"""The first Gaussians: the capture's points with their gaps filled, or points from its photos."""

import numpy as np
import scipy
import torch
from numpy.typing import NDArray

from impasto.core.camera import Array, spread_indices
from impasto.core.gaussians import SH_CONSTANT, Gaussians, sh_count
from impasto.core.protocols import ViewSource
from impasto.core.view import SeedPoints, View
from impasto.splat.config import SeedingConfig
from impasto.splat.seeding.stereo import points_from_photos

NEIGHBOURS = 16  # that a normal is fitted to
FEWEST_SEEDS = 16  # fewer say too little about depth to build on
GAP_CELLS = 32  # along a photo's longer side
MOST_GAP_VIEWS = 100


def starting_points(
    views: ViewSource, most: int, random: np.random.Generator, *, fill_gaps: bool = True
) -> SeedPoints:
    seeds = views.seed_points()
    if seeds is None or len(seeds.positions) < FEWEST_SEEDS:
        return _at_most(points_from_photos(views, random), most, random)
    seeds = _at_most(seeds, most, random)
    return _at_most(_with_gaps_filled(seeds, views), most, random) if fill_gaps else seeds


def gaussians_at(
    points: SeedPoints,
    depth: float,
    sh_degree: int,
    config: SeedingConfig,
    rows: slice = slice(None),
) -> Gaussians:
    """Faint, as large as the gaps between the points, with the third axis across the surface."""
    every, points = points.positions, SeedPoints(points.positions[rows], points.colours[rows])
    count, ranks = len(points.positions), np.arange(1, NEIGHBOURS + 1).clip(max=len(every)).tolist()
    threads = torch.get_num_threads()
    distances, nearest = scipy.spatial.KDTree(every).query(
        points.positions, k=ranks, workers=threads
    )
    scales = config.scale * np.sqrt(np.square(distances[:, 1:4]).mean(axis=1))
    scales = scales.clip(*(depth * limit for limit in config.scale_range))
    sh = torch.zeros(count, sh_count(sh_degree), 3)
    sh[:, 0] = torch.from_numpy((points.colours / 255 - 0.5) / SH_CONSTANT)
    quats = _facing_across(every[nearest]) if config.orient else np.eye(4)[np.zeros(count, int)]
    return Gaussians(
        torch.from_numpy(points.positions).float(),
        torch.from_numpy(np.log(scales)).float()[:, None].repeat(1, 3),
        torch.from_numpy(quats).float(),
        torch.full((count,), config.opacity).logit(),
        sh,
    )


def _facing_across(patches: Array) -> Array:
    """Quaternions that turn z to the normal of the plane that best fits each patch [N, K, 3]."""
    offsets = patches - patches.mean(axis=1, keepdims=True)
    x, y, z = np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][:, :, 0].T
    side = np.where(z < 0, -1, 1)  # either normal will do, and this one is never opposite to z
    quats = np.column_stack([1 + side * z, -side * y, side * x, np.zeros_like(x)])
    unit: Array = quats / np.linalg.norm(quats, axis=1, keepdims=True)
    return unit


def _at_most(points: SeedPoints, most: int, random: np.random.Generator) -> SeedPoints:
    kept = random.permutation(len(points.positions))[:most]
    return SeedPoints(points.positions[kept], points.colours[kept])


def _with_gaps_filled(seeds: SeedPoints, views: ViewSource) -> SeedPoints:
    """Structure from motion finds no points on plain walls or sky, and splitting is slow to reach
    them. Wherever a photo has no point, add one at the depth of the nearest that it has."""
    positions, colours = seeds.positions, seeds.colours
    for index in spread_indices(len(views.cameras), MOST_GAP_VIEWS):
        camera = views.cameras[index]
        view = views.view(index, max(1.0, max(camera.width, camera.height) / GAP_CELLS))
        pixels, depths, inside = view.camera.pixels_of(positions)
        gaps = _empty_cells(view, pixels[inside])
        inside[len(seeds.positions) :] = False  # only measured points lend their depth
        if len(gaps) == 0 or inside.sum() < FEWEST_SEEDS:
            continue
        nearest = scipy.spatial.KDTree(pixels[inside], balanced_tree=False).query(gaps + 0.5, k=8)[
            1
        ]
        reach = np.median(depths[inside][nearest], axis=1, keepdims=True)
        found = view.camera.eye + view.camera.rays_through(gaps + 0.5) * reach
        positions = np.concatenate([positions, found])
        colours = np.concatenate([colours, view.pixels.numpy()[:3, gaps[:, 1], gaps[:, 0]].T])
    return SeedPoints(positions, colours)


def _empty_cells(view: View, pixels: Array) -> NDArray[np.intp]:
    """(x, y) of the opaque pixels with no point in them or next to them."""
    taken = np.zeros((view.camera.height, view.camera.width), bool)
    taken[pixels[:, 1].astype(int), pixels[:, 0].astype(int)] = True
    return np.argwhere(view.opaque().numpy() & ~scipy.ndimage.binary_dilation(taken))[:, ::-1]
