"""A surface from depth maps, through a truncated signed distance field (Curless and Levoy, 1996).

Distances are across the surface and not along the ray, so ground that is seen at a slant stays
whole. Views that see past a voxel vote against it, and do not move the surface.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import scipy
import torch
from torch import Tensor

from impasto.core.options import Selection
from impasto.core.sampling import projected
from impasto.core.trim import Box, Trim
from impasto.export.surface.depth_maps import REACH, DepthMap
from impasto.export.surface.holes import with_holes_filled
from impasto.export.surface.mesh import NO_MESH, Indices, Mesh, without_scraps
from impasto.export.surface.voxels import (
    CORNERS,
    cells_of,
    dilated,
    distinct,
    keys_of,
    smoothed,
    surface_nets,
)

COARSENING = 4  # a backdrop is fused in bands of depth, each with voxels this many times larger
TRUNCATION = 3.0  # voxels
LEAST_VIEWS, SUPPORT = 2, 3.0  # that must see a surface within so many truncations of a voxel
AGAINST = 0.5  # what a view that sees past a voxel weighs, beside one that sees a surface there
# Where the views of a voxel differ by more than this many voxels, its neighbours count for more.
DISAGREEMENT, SMOOTHING_ROUNDS = 0.25, 8
LEAST_PIECE = 0.002  # of all the triangles
_SLANTED = 0.15  # a cosine; no view's truncation reaches further along its ray than at this one
_BLOCKS_AT_ONCE = 1 << 15  # of eight voxels


def is_whole(options: Selection, trim: Trim) -> bool:
    """Whether a surface keeps its backdrop, because the user has said what to leave out."""
    keeps = trim.crop is not None or any(cut.keep for cut in trim.cuts)
    return not options.trim or keeps or options.has_shape


def fuse(
    maps: Sequence[DepthMap],
    distance: float,
    detail: int,
    report: Callable[[float], None],
    *,
    whole: bool = False,
    box: Box | None = None,
) -> Mesh:
    """A voxel is `distance` / `detail`. If `whole`, the backdrop is fused too, more coarsely.
    With `box`, only what is inside that is."""
    mesh, bands = NO_MESH, _bands_seen(maps, distance) if whole else [0]

    def advance(done: int, share: float) -> None:
        report((done + share) / len(bands))

    for done, band in enumerate(bands):
        unit = distance * COARSENING**band
        depths, voxel = (REACH * unit / COARSENING if band else 0, REACH * unit), unit / detail
        part = _fused(maps, depths, voxel, box, partial(advance, done))
        part = with_holes_filled(without_scraps(part, LEAST_PIECE), maps, unit)
        mesh = mesh.joined(_beyond(part, mesh, voxel))
    return mesh


def _bands_seen(maps: Sequence[DepthMap], distance: float) -> list[int]:
    bands = {0}
    for _, (nearness, _) in maps:
        beyond = (
            REACH * distance * nearness[(nearness > 0) & (nearness * REACH * distance <= 1)]
        ).log()
        bands.update((1 - beyond / np.log(COARSENING)).int().unique().tolist())
    return sorted(bands)


def _beyond(coarse: Mesh, fine: Mesh, voxel: float) -> Mesh:
    """What one camera sees from afar another may see from near, and then the finer surface wins."""
    if len(fine.faces) == 0:
        return coarse
    gaps = scipy.spatial.KDTree(fine.vertices).query(coarse.vertices, distance_upper_bound=voxel)[0]
    return coarse.of_faces(np.isinf(gaps)[coarse.faces].any(axis=1))


def _fused(
    maps: Sequence[DepthMap],
    depths: tuple[float, float],
    voxel: float,
    box: Box | None,
    report: Callable[[float], None],
) -> Mesh:
    """Voxels are counted from the first camera, so that float32 holds their places."""
    origin, least = maps[0].camera.eye, min(LEAST_VIEWS, len(maps))
    maps = [DepthMap(camera.relative_to(origin), planes) for camera, planes in maps]
    blocks, keys, distances = _blocks(maps, depths, 2 * voxel), [], []
    if box is not None:
        blocks = blocks[
            box.contains(torch.from_numpy(origin + 2 * voxel * cells_of(blocks))).numpy()
        ]
    if not len(blocks):
        return NO_MESH
    for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
        cells = 2 * cells_of(blocks[start : start + _BLOCKS_AT_ONCE])[:, None] + CORNERS
        points = torch.from_numpy(voxel * cells).float()
        sums = torch.zeros(len(cells), 5, len(CORNERS))
        for depth_map in maps:
            _integrate(depth_map, points, depths, voxel, sums)
        weighted, squares, weights, views, against = sums.numpy().transpose(1, 0, 2)
        known = (views >= least) & (weights > AGAINST * against)
        keys.append(keys_of(cells[known]))
        distances.append(np.array([weighted[known], squares[known]]) / weights[known])
        report(min(1, (start + _BLOCKS_AT_ONCE) / len(blocks)))
    order = (every := np.concatenate(keys)).argsort()
    every, (means, squares) = every[order], np.hstack(distances)[:, order]
    variances = (squares - means**2).clip(min=0) * TRUNCATION**2
    means = smoothed(every, means, variances / (variances + DISAGREEMENT**2), SMOOTHING_ROUNDS)
    vertices, faces = surface_nets(every, means)
    return Mesh(origin + voxel * vertices, faces)


def _blocks(maps: Sequence[DepthMap], depths: tuple[float, float], side: float) -> Indices:
    """The sorted keys of those that lie beside the surface in any map."""
    cells = (np.floor(own.points(*depths)[0] / side + 0.25).astype(np.int64) for own in maps)
    return dilated(distinct(np.concatenate([distinct(keys_of(own)) for own in cells])))


def _integrate(
    depth_map: DepthMap, points: Tensor, depths: tuple[float, float], voxel: float, sums: Tensor
) -> None:
    """Adds to each block's voxels, for a weight w and a distance d: w·d, w·d², w and one view; or
    else the weight of seeing past them."""
    camera = depth_map.camera
    places, z = projected(points[:, 0], camera)
    shown = ((places.abs().amax(dim=1) < 1) & (z > 0) & (z < depths[1])).nonzero()[:, 0]
    if not len(shown):
        return
    places, z = projected(points[shown].flatten(0, 1), camera)
    depth, cosines = depth_map.at(places)
    distances = (depth - z) * cosines.clamp(min=_SLANTED) / (TRUNCATION * voxel)
    weights = cosines * (depths[1] / z).square()
    near = (distances.abs() < 1) & (depth >= depths[0])
    # Near the limit the weight falls away, so that no step shows where a view drops out.
    own = (weights * (1 - distances.square()).clamp(min=0.01)).where(near, 0)
    weighted = (own * distances).where(near, 0), (own * distances.square()).where(near, 0)
    terms = *weighted, own, (distances.abs() < SUPPORT).float(), weights.where(distances >= 1, 0)
    sums.index_add_(0, shown, torch.stack([term.view(len(shown), -1) for term in terms], dim=1))
