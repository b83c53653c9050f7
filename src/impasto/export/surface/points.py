"""Writes points on any Scene's surface, with their colours, as a PLY."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from impasto.core.errors import ImpastoError
from impasto.core.options import ExportOptions
from impasto.core.protocols import Scene
from impasto.core.view import SeedPoints
from impasto.core.world_frame import Vector
from impasto.data.poses.point_cloud import encode_point_cloud
from impasto.export.placement import placed, way_back
from impasto.export.surface.depth_maps import (
    REACH,
    SURFACE,
    DepthMap,
    chosen_views,
    surface_colours,
)
from impasto.export.surface.fusion import is_whole
from impasto.export.target import check_vacant, write_with_sidecar
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.formats.quantising import to_bytes

MOST_VIEWS = 48
PIXELS_A_DETAIL = 1.6  # along a picture's longer side


@dataclass(frozen=True)
class ExportedPoints:
    path: Path
    points: int
    size: int  # in bytes
    offset: Vector  # these two are as for splats
    sidecar: Path | None


def export_points(
    opened: OpenedScene,
    scene: Scene,
    path: Path,
    options: ExportOptions,
    *,
    overwrite: bool,
    report: Callable[[float], None],
) -> ExportedPoints:
    """One point for each voxel, half the size of a mesh's, that a camera sees a surface in."""
    if path.suffix.lower() != ".ply":
        raise ImpastoError(f"Cannot export points to {path}: its name must end in .ply.")
    check_vacant(path, overwrite=overwrite)
    chosen, distance = chosen_views(opened.sample_cameras(), MOST_VIEWS), opened.framing.distance
    side, found = options.mesh_detail, []
    reach = np.inf if is_whole(options, opened.saved_trim()) else REACH
    for camera in chosen:
        camera = camera.downscaled(max(camera.width, camera.height) / (PIXELS_A_DETAIL * side))
        render = scene.render(camera, SURFACE)
        points, pixels = DepthMap.of(camera, render).points(0, reach * distance)
        found.append(np.column_stack([points, surface_colours(render)[:, pixels].T.numpy()]))
        report(len(found) / len(chosen))
    seen = np.concatenate(found)
    if len(seen) == 0:
        raise ImpastoError(
            f"{opened.name} has no solid surface to put points on. Widen any crop, or train it "
            "for longer."
        )
    voxels = np.floor((seen[:, :3] - seen[:, :3].min(axis=0)) * 2 * side / distance).astype(int)
    _, owners, counts = np.unique(voxels, axis=0, return_inverse=True, return_counts=True)
    means = (
        np.column_stack([np.bincount(owners.ravel(), column) for column in seen.T])
        / counts[:, None]
    )
    move, placement = placed(opened, options)
    positions = (means[:, :3] if move is None else move.of_points(means[:, :3])) / placement.unit
    content = encode_point_cloud(SeedPoints(positions, to_bytes(255 * means[:, 3:])))
    sidecar = write_with_sidecar(path, content, way_back(placement))
    return ExportedPoints(path, len(positions), len(content), placement.offset, sidecar)
