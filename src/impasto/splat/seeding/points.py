"""The first Gaussians: the capture's points with their gaps filled, or points from its photos."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
import scipy
import torch
from numpy.typing import NDArray

from impasto.core.camera import Array, spread_indices
from impasto.core.gaussians import Gaussians
from impasto.core.protocols import ViewSource, view_within
from impasto.core.view import SeedPoints, View
from impasto.splat.config import SeedingConfig
from impasto.splat.seeding.discs import discs, facing
from impasto.splat.seeding.ground import find_ground
from impasto.splat.seeding.stereo import points_from_photos
from impasto.splat.sky.masks import MOST_PHOTOS, SkyMask

NEIGHBOURS = 16  # that a normal is fitted to
FEWEST_SEEDS = 16  # fewer say too little about depth to build on
CLEARANCE = 0.5  # of a photo's typical depth
PUSHES, PUSH = 5, 1.3
GAP_CELLS = 32  # along a photo's longer side


def starting_points(
    views: ViewSource,
    most: int,
    random: np.random.Generator,
    *,
    fill_gaps: bool = True,
    skies: Mapping[int, SkyMask] | None = None,
    up: Array | None = None,
) -> SeedPoints:
    """No gap is filled where `skies`, which has masks by their photos' indices, shows sky. With
    `up`, none is filled under the ground."""
    seeds = views.seed_points()
    if seeds is None or len(seeds.positions) < FEWEST_SEEDS:
        return _at_most(points_from_photos(views, random), most, random)
    seeds = _at_most(seeds, most, random)
    if not fill_gaps:
        return seeds
    return _at_most(_with_gaps_filled(seeds, views, skies or {}, up), most, random)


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
    quats = facing(_normals(every[nearest])) if config.orient else np.eye(4)[np.zeros(count, int)]
    scales = scales[:, None].repeat(3, axis=1)
    return discs(points.positions, scales, quats, config.opacity, points.colours / 255, sh_degree)


def _normals(patches: Array) -> Array:
    """Of the plane that best fits each patch [N, K, 3]."""
    offsets = patches - patches.mean(axis=1, keepdims=True)
    return np.linalg.eigh(offsets.transpose(0, 2, 1) @ offsets)[1][:, :, 0]


def _at_most(points: SeedPoints, most: int, random: np.random.Generator) -> SeedPoints:
    kept = random.permutation(len(points.positions))[:most]
    return SeedPoints(points.positions[kept], points.colours[kept])


def _with_gaps_filled(
    seeds: SeedPoints, views: ViewSource, skies: Mapping[int, SkyMask], up: Array | None
) -> SeedPoints:
    """Structure from motion finds no points on plain walls, and splitting is slow to reach
    them. Wherever a photo has no point, add one at the depth of the nearest that it has."""
    positions, colours = seeds.positions, seeds.colours
    eyes = np.array([camera.eye for camera in views.cameras])
    path = scipy.spatial.KDTree(np.linspace(eyes, np.roll(eyes, 1, axis=0), 5).reshape(-1, 3))
    ground = None if up is None else find_ground(positions, eyes, up)
    measured = scipy.spatial.KDTree(positions)
    for index in spread_indices(len(views.cameras), MOST_PHOTOS):
        view = view_within(views, index, GAP_CELLS)
        pixels, depths, inside = view.camera.pixels_of(positions)
        gaps = _empty_cells(view, pixels[inside])
        if index in skies:
            gaps = gaps[
                ~skies[index].holds(view.camera.eye + view.camera.rays_through(gaps + 0.5))[0]
            ]
        inside[len(seeds.positions) :] = False  # only measured points lend their depth
        if len(gaps) == 0 or inside.sum() < FEWEST_SEEDS:
            continue
        nearest = scipy.spatial.KDTree(pixels[inside], balanced_tree=False).query(gaps + 0.5, k=8)[
            1
        ]
        reach = np.median(depths[inside][nearest], axis=1, keepdims=True)
        offsets = view.camera.rays_through(gaps + 0.5) * reach
        found = _clear_of_cameras(
            view.camera.eye, offsets, path, measured, np.median(depths[inside])
        )
        found = found if ground is None else ground.stopped(view.camera.eye, found)
        positions = np.concatenate([positions, found])
        colours = np.concatenate([colours, view.pixels.numpy()[:3, gaps[:, 1], gaps[:, 0]].T])
    if ground is not None:
        more = _coloured(ground.grid, views)
        positions, colours = (
            np.vstack([positions, more.positions]),
            np.vstack([colours, more.colours]),
        )
    return SeedPoints(positions, colours)


def _coloured(points: Array, views: ViewSource) -> SeedPoints:
    """Those that are in a photo, each with its colour in the nearest such."""
    nearest, colours = np.full(len(points), np.inf), np.zeros((len(points), 3), np.uint8)
    for index in spread_indices(len(views.cameras), MOST_PHOTOS):
        view = view_within(views, index, 4 * GAP_CELLS)
        pixels, depths, inside = view.camera.pixels_of(points)
        rows = np.flatnonzero(inside & (depths < nearest))
        x, y = pixels[rows].astype(int).T
        rows, x, y = np.array([rows, x, y])[:, view.opaque().numpy()[y, x]]
        nearest[rows], colours[rows] = depths[rows], view.pixels.numpy()[:3, y, x].T
    return SeedPoints(points[nearest < np.inf], colours[nearest < np.inf])


def _clear_of_cameras(
    eye: Array,
    offsets: Array,
    path: scipy.spatial.KDTree,
    measured: scipy.spatial.KDTree,
    depth: float,
) -> Array:
    """A guess that lands near the cameras' path, and no nearer to any measured point, would hang in
    the air there. Further along its ray it is behind things, where it does no harm."""
    for _ in range(PUSHES):
        from_path = path.query(eye + offsets)[0]
        airborne = from_path < CLEARANCE * np.linalg.norm(offsets, axis=1).clip(max=depth)
        airborne[airborne] = from_path[airborne] < measured.query(eye + offsets[airborne])[0]
        if not airborne.any():
            break
        offsets[airborne] *= PUSH
    return eye + offsets


def _empty_cells(view: View, pixels: Array) -> NDArray[np.intp]:
    """(x, y) of the opaque pixels with no point in them or next to them."""
    taken = np.zeros((view.camera.height, view.camera.width), bool)
    taken[pixels[:, 1].astype(int), pixels[:, 0].astype(int)] = True
    return np.argwhere(view.opaque().numpy() & ~scipy.ndimage.binary_dilation(taken))[:, ::-1]
