"""OpenSfM's and OpenDroneMap's reconstruction.json.

Poses are camera-from-world, with x right, y down and z forward. Lengths in the picture are in
longer sides, from its centre.
"""

from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from impasto.core.camera import Array, eyes_of, rotation_of
from impasto.data.files import read_json
from impasto.data.lenses import Lens
from impasto.data.limits import MAX_IMAGE_SIDE
from impasto.data.poses.listing import Listing
from impasto.data.poses.tools.optics import ANGLES, Pinhole, brown, fitted, unusable
from impasto.data.poses.tools.parsing import Number, Scale, Triple, checked, damaged
from impasto.data.poses.tools.seeds import seeds_of
from impasto.data.poses.tools.shots import Shot, largest_note, listing_of

_PERSPECTIVES = ("perspective", "simple_radial", "radial", "brown")
_FISHEYES = ("fisheye", "fisheye_opencv", "fisheye62")
_NO_GPS = 999_999  # the dilution of precision that stands for a photo without a position
_SideOrZero = Annotated[int, Meta(ge=0, le=MAX_IMAGE_SIDE)]


class _Camera(Struct, frozen=True):
    projection_type: str = "perspective"
    width: _SideOrZero = 0
    height: _SideOrZero = 0
    focal: Scale | None = None
    focal_x: Scale | None = None
    focal_y: Scale | None = None
    c_x: Number = 0.0
    c_y: Number = 0.0
    k1: Number = 0.0
    k2: Number = 0.0
    k3: Number = 0.0
    k4: Number = 0.0
    k5: Number = 0.0
    k6: Number = 0.0
    p1: Number = 0.0
    p2: Number = 0.0
    transition: Number = 0.5


class _Shot(Struct):
    camera: str
    rotation: Triple  # an axis, as long as the angle
    translation: Triple
    gps_position: Triple | None = None
    gps_dop: float = 0.0

    def pose(self) -> Array:
        half = np.linalg.norm(self.rotation) / 2
        axis = np.multiply(self.rotation, np.sinc(half / np.pi) / 2)
        return np.column_stack([rotation_of(np.array([np.cos(half), *axis])), self.translation])


class _Point(Struct):
    coordinates: Triple
    color: Triple = (128, 128, 128)


class _Reconstruction(Struct):
    cameras: dict[str, _Camera]
    shots: dict[str, _Shot]
    points: dict[str, _Point] = {}


def read_opensfm(path: Path, root: Path) -> Listing:
    parts = checked(read_json(path), list[_Reconstruction], path)
    best = max(parts, key=lambda part: len(part.shots), default=_Reconstruction({}, {}))
    shots = []
    for name, shot in best.shots.items():
        if shot.camera not in best.cameras:
            raise damaged(f"{path}, shot {name}", f"there is no camera {shot.camera!r:.80}")
        lens_for = partial(_lens, best.cameras[shot.camera], f"{path}: camera {shot.camera!r:.80}")
        shots.append(Shot(name, shot.pose(), lens_for))
    shots += map(Shot, sorted({name for part in parts for name in part.shots} - best.shots.keys()))
    if root.resolve().name == "opensfm" and not (root / "images").is_dir():
        root = root.resolve().parent
    notes = largest_note(path, [len(part.shots) for part in parts], "reconstructions")
    listing = listing_of(path, root, shots, notes)
    fixed_axes = _axes_fixed_by_gps(best)
    return replace(
        listing,
        seeds=seeds_of([(*p.coordinates, *p.color) for p in best.points.values()], path),
        metres=1.0 if fixed_axes > 0 else None,
        up=(0.0, 0.0, 1.0) if fixed_axes > 1 else None,
    )


def _axes_fixed_by_gps(part: _Reconstruction) -> int:
    """In how many directions the cameras follow their GPS positions well beyond the noise.

    One gives the scale. The vertical takes two, since a scene can still roll about a line.
    """
    located = [s for s in part.shots.values() if s.gps_position and s.gps_dop < _NO_GPS]
    if len(located) < 3:
        return 0
    eyes = eyes_of([shot.pose() for shot in located])
    gps = np.array([shot.gps_position for shot in located])
    eyes, gps = eyes - eyes.mean(axis=0), gps - gps.mean(axis=0)  # ODM moves the origin
    noise = np.linalg.norm(eyes - gps) + 1e-6
    return int((np.linalg.svd(gps, compute_uv=False) > 3 * noise).sum())


@lru_cache(maxsize=64)
def _lens(c: _Camera, where: str, image_width: int, image_height: int) -> Lens:
    width, height = (c.width, c.height) if c.width and c.height else (image_width, image_height)
    kind, side = c.projection_type, max(width, height)
    if kind in ("spherical", "equirectangular"):
        return Lens.panorama(width, height)
    if kind not in (*_PERSPECTIVES, *_FISHEYES, "dual"):
        raise unusable(where, f"the projection type {kind:.40}")
    fx, fy = c.focal_x or c.focal, c.focal_y or c.focal
    if fx is None or fy is None:
        raise damaged(where, "there is no focal length")
    centre = width / 2 + c.c_x * side, height / 2 + c.c_y * side
    pinhole = Pinhole(width, height, fx * side, fy * side, *centre)
    if kind == "dual":  # a blend of a pinhole and a fisheye, which is then distorted
        r = c.transition * np.tan(ANGLES) + (1 - c.transition) * ANGLES
        return fitted(pinhole, np.tan(ANGLES), r * (1 + c.k1 * r**2 + c.k2 * r**4), (), where)
    radial = (c.k1, c.k2, c.k3, c.k4, c.k5, c.k6)
    return brown(pinhole, radial, (c.p1, c.p2), where, fisheye=kind in _FISHEYES)
