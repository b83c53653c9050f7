"""Finds Gaussians that hang between the cameras.

From the far side of a scene they pass for part of what is behind them, and the photos beside them
look past. They show only from where no photo was taken, so that is where this looks from.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from impasto.core.arrays.splats import OPACITY
from impasto.core.camera import Array, Camera
from impasto.core.distributed.group import Group
from impasto.core.gaussians import Learned
from impasto.core.sampling import sent
from impasto.splat.floaters.haze import centres_inside, wider_than
from impasto.splat.model import Snapshot
from impasto.splat.render.renderer import Renderer

NEIGHBOURS = 3
LEAST_COSINE = 0.4  # between two cameras' axes, for the space between them to count as free
LONGEST_WAY = 3  # clear depths; photos further apart may have anything between them
STOPS = 4  # views along each way
NEAREST_SHARE, MARGIN = 0.03, 0.5  # a way is clear to this part of the depth of so much of a photo
BESIDE = 0.2  # of that depth: all round the way, in view or not
SHORT_OF_POINTS, STRAYS = 0.7, 4  # of the distance to the nearest point, or in view the fourth
WIDER = 1.7  # a surface just out of view still reaches into it
LEAST_ANGLE = 0.03  # a floater's size on the screen, in focal lengths
SOLID = 0.7  # an opacity; a fainter Gaussian that was only shrunk would soon grow back
MOST_SHARE = 0.02  # of the Gaussians; more are a surface that stands in the way
CELL, LEAST_OPACITY = 0.01, 0.1  # in typical depths, and that of a Gaussian that bears a point out
_GRID = 1 << 20  # cells along an axis


def stops_from(
    cameras: Sequence[Camera], index: int, clear: float, random: np.random.Generator
) -> list[Camera]:
    """On the way from one camera to the next, or to a near one."""
    first = cameras[index]
    gaps = np.linalg.norm(np.array([camera.eye for camera in cameras]) - first.eye, axis=1)
    others = [min(index + 1, len(cameras) - 1)] * NEIGHBOURS + [*gaps.argsort()[1 : 1 + NEIGHBOURS]]
    second, shares = cameras[random.choice(others)], (np.arange(STOPS) + random.random()) / STOPS
    if first.rotation[2] @ second.rotation[2] < LEAST_COSINE:
        return []
    if np.linalg.norm(second.eye - first.eye) > LONGEST_WAY * clear:
        return []
    return [first.towards(second, share) for share in shares]


def clear_depth(depths: Tensor) -> float:
    """From the depths that a camera sees, which are zero where it sees nothing."""
    seen = depths[::2, ::2].flatten()
    rank = 1 + int(NEAREST_SHARE * len(seen))
    nearest = float(seen.masked_fill(seen == 0, torch.inf).kthvalue(rank).values)
    return MARGIN * nearest if nearest < np.inf else 0.0


def surface_points(gaussians: Learned, points: Array, depth: float, group: Group) -> Array:
    """Those that share a cell of a grid with some Gaussian.

    False matches between repeated windows or tiles put whole clusters of points in the air beside
    the cameras. The photos leave nothing standing there, and such points must shield no floater.
    """
    if len(points) == 0:
        return points
    means = gaussians.means[:, :3]

    def cells(positions: Tensor) -> Tensor:
        x, y, z = (positions / (CELL * depth)).floor().long().unbind(1)
        return x.add(y, alpha=_GRID).add_(z, alpha=_GRID**2)

    own = cells(sent(points, means))
    ordered, theirs = own.sort().values, cells(means)
    places = torch.searchsorted(ordered, theirs).clamp_(max=len(own) - 1)
    there = (ordered[places] == theirs) & (gaussians.opacity_logits.sigmoid() > LEAST_OPACITY)
    counts = group.sum(means.new_zeros(len(own)).index_add_(0, places, there.float()))
    return np.compress(counts[torch.searchsorted(ordered, own)].numpy(force=True), points, axis=0)


def find_in_the_way(
    renderer: Renderer, snapshot: Snapshot, stops: Sequence[Camera], clear: float, points: Array
) -> Iterator[tuple[Tensor, Tensor]]:
    """For each stop, the rows right beside it with the large ones that it sees within `clear`.
    Those that are solid and only reach into its view, as the ground may, are listed apart.

    The capture's points mark real surfaces, which both reaches stay short of.
    """
    means = snapshot.gaussians.means
    most = MOST_SHARE * renderer.group.total(len(means))
    for camera in stops:
        _, depths, inside = replace(camera, fx=camera.fx / WIDER, fy=camera.fy / WIDER).pixels_of(
            points
        )
        ahead = min(
            clear, SHORT_OF_POINTS * np.sort(np.append(depths[inside], np.inf))[:STRAYS][-1]
        )
        beside = min(
            BESIDE * clear, SHORT_OF_POINTS * np.linalg.norm(points - camera.eye, axis=1).min()
        )
        pose = sent(camera.camera_from_world, means)
        depth = torch.addmv(pose[2, 3], means, pose[2, :3])
        near = (depth > -beside).logical_and_(depth < max(ahead, beside))
        shown = snapshot.candidates
        rows = near.nonzero()[:, 0] if shown is None else shown[near[shown]]
        close = rows[torch.addmm(pose[:, 3], means[rows], pose[:, :3].T).norm(dim=1) < beside]
        raster = replace(renderer.settings(camera, 0), near=renderer.near / 10)
        seen, splats = renderer.kernels.project(
            snapshot.gaussians, raster, rows[depth[rows] < ahead]
        )
        if renderer.group.total(len(close) + len(seen)) <= most:
            large = wider_than(splats, camera, LEAST_ANGLE)
            hanging = centres_inside(splats, camera) | (splats[:, OPACITY] < SOLID)
            yield torch.cat([close, seen[large & hanging]]), seen[large & ~hanging]
