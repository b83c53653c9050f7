"""COLMAP projects: finding the model and its photos, and turning its records into cameras."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from impasto.core.camera import Array, Camera
from impasto.core.errors import ImpastoError
from impasto.core.view import SeedPoints
from impasto.data import colmap_binary, colmap_text
from impasto.data.colmap_records import DAMAGE_REMEDY, UNDISTORT_REMEDY, Lens, Shot
from impasto.data.files import find_file
from impasto.data.listing import Entry, Listing, is_image_side, posix_name

_LAYOUTS = ("sparse/*/", "sparse/", "colmap/sparse/*/", "colmap/sparse/", "")
_IMAGE_FOLDERS = ("images", "colmap/images", "", "images_2", "images_4", "images_8")
_SUFFIXES = (".bin", ".txt")  # binary wins, as it does in COLMAP


def find_models(root: Path) -> list[Path]:
    """The model folders of the first layout that has any."""
    for layout in _LAYOUTS:
        files = [file for suffix in _SUFFIXES for file in root.glob(f"{layout}cameras{suffix}")]
        if files:
            return sorted({file.parent for file in files})
    return []


def read_colmap(root: Path, models: Sequence[Path]) -> Listing:
    """Read the model with the most photos. Entries are sorted by name."""
    shots_of = {model: _read_shots(model) for model in models}
    model = max(models, key=lambda folder: len(shots_of[folder]))
    shots = shots_of[model]
    warnings = []
    if len(models) > 1:
        warnings.append(
            f"Found {len(models)} COLMAP models; using {model}, "
            f"which has the most photos ({len(shots)})."
        )
    unposed = _unposed_cameras(model, shots)
    folder = _image_folder(root, shots)
    entries = tuple(_entry(shot, unposed[shot.lens_id], folder) for shot in shots)
    source = _required_file(model, "images")
    return Listing(source, entries, seeds=_read_seeds(model), warnings=tuple(warnings))


def _optional_file(model: Path, stem: str) -> Path | None:
    return next(filter(None, (find_file(model, stem + suffix) for suffix in _SUFFIXES)), None)


def _required_file(model: Path, stem: str) -> Path:
    path = _optional_file(model, stem)
    if path is None:
        raise ImpastoError(f"{model} has neither {stem}.bin nor {stem}.txt. {DAMAGE_REMEDY}")
    return path


def _read_shots(model: Path) -> list[Shot]:
    path = _required_file(model, "images")
    read = colmap_binary.read_shots if path.suffix == ".bin" else colmap_text.read_shots
    shots = [shot._replace(name=posix_name(shot.name)) for shot in read(path)]
    return sorted(shots, key=lambda shot: shot.name)


def _read_seeds(model: Path) -> SeedPoints | None:
    path = _optional_file(model, "points3D")
    if path is None:
        return None
    read = colmap_binary.read_points if path.suffix == ".bin" else colmap_text.read_points
    points = read(path)
    # COLMAP writes points in hash order, which differs between copies of one model.
    order = np.argsort(points.ids, kind="stable")
    order = order[np.isfinite(points.positions[order]).all(axis=1)]
    return SeedPoints(points.positions[order], points.colours[order]) if len(order) else None


def _unposed_cameras(model: Path, shots: Sequence[Shot]) -> dict[int, Camera]:
    """A camera at the origin for each lens in use. Unused lenses may be of any kind."""
    path = _required_file(model, "cameras")
    read = colmap_binary.read_lenses if path.suffix == ".bin" else colmap_text.read_lenses
    lenses = read(path)
    cameras = {}
    for lens_id in sorted({shot.lens_id for shot in shots}):
        if lens_id not in lenses:
            raise ImpastoError(f"{path} lacks camera {lens_id}, which photos use. {DAMAGE_REMEDY}")
        cameras[lens_id] = _pinhole(lenses[lens_id], f"{path}: camera {lens_id}")
    return cameras


def _pinhole(lens: Lens, where: str) -> Camera:
    model, width, height, parameters = lens
    if not model.perspective:
        raise ImpastoError(f"{where} has a {model.name} lens. {UNDISTORT_REMEDY}")
    fx, fy = parameters[0], parameters[model.n_focals - 1]
    cx, cy, *distortion = parameters[model.n_focals :]
    sized = is_image_side(width) and is_image_side(height)
    if not (sized and all(map(math.isfinite, parameters)) and min(fx, fy) > 0):
        raise ImpastoError(
            f"{where} is impossible: size {width}×{height}, parameters {parameters}. "
            f"{DAMAGE_REMEDY}"
        )
    if any(distortion):
        raise ImpastoError(f"{where} has a distorted {model.name} lens. {UNDISTORT_REMEDY}")
    return Camera(np.eye(3, 4), fx, fy, cx, cy, width, height)


def _image_folder(root: Path, shots: Sequence[Shot]) -> Path:
    folders = [root / name for name in _IMAGE_FOLDERS]
    # The user may have named the model's own folder instead of the project's.
    full = root.resolve()
    folders += [up.parent / "images" for up in (full, full.parent) if up.name == "sparse"]
    return max(
        [folders[0], *filter(Path.is_dir, folders[1:])],
        key=lambda folder: sum(find_file(folder, shot.name) is not None for shot in shots),
    )


def _entry(shot: Shot, unposed: Camera, folder: Path) -> Entry:
    path = find_file(folder, shot.name) or folder / shot.name
    quaternion, shift = shot.pose[:4], shot.pose[4:]
    length = math.hypot(*quaternion)
    if not (0 < length < math.inf and all(map(math.isfinite, shift))):
        return Entry(shot.name, path, None)
    rotation = _rotation_of(np.array(quaternion) / length)
    camera = replace(unposed, camera_from_world=np.column_stack([rotation, shift]))
    return Entry(shot.name, path, lambda _width, _height: camera)


def _rotation_of(unit_wxyz: Array) -> Array:
    w, x, y, z = unit_wxyz
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    rotation: Array = np.eye(3) + 2 * w * cross + 2 * cross @ cross
    return rotation
