"""Seed points, from a pose file's own lists or from a PLY beside it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from impasto.core.camera import eyes_of
from impasto.core.view import SeedPoints
from impasto.data.files import find_file
from impasto.data.limits import MAX_POINTS, require_at_most
from impasto.data.poses.listing import Listing
from impasto.data.poses.point_cloud import read_point_cloud

_FURTHEST = 100  # times the spread of the cameras


def seeds_of(rows: Sequence[Sequence[float]], source: Path) -> SeedPoints | None:
    """Each row is x, y, z, red, green and blue."""
    require_at_most(MAX_POINTS, len(rows), "points", source)
    table = np.array(rows, dtype=np.float64).reshape(-1, 6)
    colours = np.rint(table[:, 3:]).clip(0, 255).astype(np.uint8)
    return SeedPoints(table[:, :3].copy(), colours) if len(table) else None


def with_cloud(listing: Listing, folder: Path) -> Listing:
    """A PLY does not state its coordinates, so only one that is named for the cameras is taken."""
    names = (f"{listing.source.stem}.ply", "points.ply")
    path = next(filter(None, (find_file(folder, name) for name in names)), None)
    if path is None:
        other = min(folder.glob("*.ply"), default=None)
        if other is None:
            return listing
        note = f"{other} is not used. If it has the cameras' coordinates, name it points.ply."
    elif (seeds := read_point_cloud(path)) is None or _is_in_view(seeds, listing):
        return replace(listing, seeds=seeds)
    else:
        note = (
            f"{path} is not used, because it does not lie in front of the cameras. Export it in "
            "the cameras' coordinates."
        )
    return replace(listing, warnings=(*listing.warnings, note))


def _is_in_view(seeds: SeedPoints, listing: Listing) -> bool:
    """Whether most cameras have some of the points near by and within 45° of their axis."""
    poses = np.array(
        [e.camera_from_world for e in listing.train if e.camera_from_world is not None]
    )
    eyes = eyes_of(poses)
    furthest = _FURTHEST * np.ptp(eyes, axis=0).max() or np.inf
    points, poses = (a[:: 1 + len(a) // n] for a, n in ((seeds.positions, 5000), (poses, 50)))
    x, y, z = (poses[:, :, :3] @ points.T + poses[:, :, 3:]).transpose(1, 0, 2)
    return bool(((np.hypot(x, y) < z) & (z < furthest)).any(axis=1).mean() > 0.5)
