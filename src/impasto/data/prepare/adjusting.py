"""Improves a capture's rough poses and lenses by bundle adjustment, in its own coordinates."""

import hashlib
import json
import tempfile
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np
import torch
from numpy.typing import NDArray

from impasto.core.callbacks import Report
from impasto.core.camera import Array, Camera, spread_indices
from impasto.core.files.atomic import atomic_write
from impasto.core.files.confinement import capture_cache
from impasto.core.files.naming import natural_key
from impasto.core.view import SeedPoints, intrinsics_values
from impasto.data.capture import Capture, Photo
from impasto.data.images.decoding import UndecodableError
from impasto.data.lenses import Lens
from impasto.data.poses.colmap import read_colmap
from impasto.data.poses.inspection import Inspector
from impasto.data.poses.listing import Entry, Listing
from impasto.data.prepare.child import solve
from impasto.data.prepare.posed_copies import copy_posed
from impasto.data.prepare.staging import staging
from impasto.data.sfm.job import FEWEST_PHOTOS, Contents, RawPhoto, Task

ADJUSTED = "adjusted"  # in the cache folder
MOST_KEYFRAMES, SIDE = 200, 1200
_SQUARE = 0.002  # by which a square pixel's sides may differ, once sizes have been rounded
_REVISION = 1  # raise it when the same capture would give other poses


class _Solution(NamedTuple):
    """Of the photos in the model, of which there may be none."""

    places: NDArray[np.int64]  # [N], ascending, among the capture's photos in order of name
    poses: Array  # [N, 3, 4]
    lenses: Array  # [N, 6]: a size, and then SIMPLE_RADIAL's parameters; zero if the lens stays
    positions: Array
    colours: NDArray[np.uint8]


class Adjustment(NamedTuple):
    capture: Capture  # with triangulated points, if it had none or its poses have changed
    changed: bool


def adjustment_of(capture: Capture, task: Task, report: Report) -> Adjustment:
    """Its photos must have their digests."""
    order = sorted(capture.photos, key=lambda photo: natural_key(photo.name))
    usable = [place for place, photo in enumerate(order) if not photo.turns]
    if len(usable) < FEWEST_PHOTOS or any(photo.face for photo in order):
        return Adjustment(capture, False)
    keyframes = {usable[i]: order[usable[i]] for i in spread_indices(len(usable), MOST_KEYFRAMES)}
    found = _cached(keyframes, task, capture.root, report)
    seeds = SeedPoints(found.positions, found.colours) if len(found.places) else None
    given = [order[place].camera.rotation for place in found.places]
    if seeds is None or np.allclose(given, found.poses[:, :, :3], 0, 1e-9):
        return Adjustment(replace(capture, seeds=capture.seeds or seeds), False)
    photos = {photo.name: _corrected(order, place, found) for place, photo in enumerate(order)}
    adjusted = capture.with_photos([photos[photo.name] for photo in capture.photos])
    return Adjustment(replace(adjusted, seeds=seeds), True)


def _cached(keyframes: Mapping[int, Photo], task: Task, root: Path, report: Report) -> _Solution:
    """So every run on a capture has the same poses, and a file of one can be scored on it."""
    if (cache := capture_cache()) is None:
        return _solved(keyframes, task, root, report)
    described = [(place, p.digest, p.camera.to_json(), p.lens) for place, p in keyframes.items()]
    key = hashlib.sha256(json.dumps([_REVISION, task, described]).encode()).hexdigest()[:24]
    path = cache / ADJUSTED / f"{key}.npz"
    with suppress(OSError, EOFError, BadZipFile), path.open("rb") as file:
        return _Solution(**np.load(file))
    found = _solved(keyframes, task, root, report)
    with atomic_write(path) as written:
        np.savez(written, **found._asdict())
    return found


def _solved(keyframes: Mapping[int, Photo], task: Task, root: Path, report: Report) -> _Solution:
    def copied(place: int) -> RawPhoto | None:
        photo = keyframes[place]
        square = abs(photo.camera.fx / photo.camera.fy - 1) < _SQUARE
        with suppress(UndecodableError):  # screening names it later
            raw = copy_posed(photo, f"{place:06}.jpg", project, SIDE)
            return replace(raw, radial=square and photo.lens is None)
        return None

    with staging(capture_cache() or Path(tempfile.gettempdir())) as project:
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            photos = list(filter(None, pool.map(copied, keyframes)))
        Contents(photos, []).write(project)
        enough = len(photos) >= FEWEST_PHOTOS
        model = solve(project, project, root, report, task)[0] if enough else None
        listing = Listing(root, ()) if model is None else read_colmap(project, [model])
    entries, seeds = listing.train, listing.seeds
    lenses = (entry.lens_for(0, 0) for entry in entries)
    return _Solution(
        np.array([int(Path(entry.name).stem) for entry in entries], np.int64),
        np.array([entry.camera_from_world for entry in entries]),
        np.array([[0] * 6 if c.is_pinhole else [c.width, c.height, *c.parameters] for c in lenses]),
        np.zeros((0, 3)) if seeds is None else seeds.positions,
        np.zeros((0, 3), np.uint8) if seeds is None else seeds.colours,
    )


def _corrected(order: Sequence[Photo], place: int, found: _Solution) -> Photo:
    """A photo between two that were adjusted moves as they did, since drift builds up slowly."""
    photo, last = order[place], len(found.places) - 1
    position = float(np.interp(place, found.places, np.arange(last + 1)))
    rows = int(position), min(int(position) + 1, last)
    before, after = (
        _moved_as(photo.camera, order[found.places[row]].camera, found.poses[row]) for row in rows
    )
    camera = before.towards(after, position % 1)
    nearest = round(position)
    width, height, *parameters = found.lenses[nearest]
    if not width or _lens_of(order[found.places[nearest]]) != _lens_of(photo):
        return replace(photo, camera=camera)
    lens = Lens.of("SIMPLE_RADIAL", int(width), int(height), parameters)
    entry = Entry(photo.name, photo.path, camera.camera_from_world, lambda _w, _h: lens)
    (seen,) = Inspector(photo.path).photos([replace(entry, time=camera.time)])
    return replace(photo, camera=seen.camera, lens=seen.lens)


def _moved_as(camera: Camera, other: Camera, pose: Array) -> Camera:
    """By the rigid motion that gives the other that pose."""
    turn = pose[:, :3].T @ other.rotation
    return camera.moved(turn, pose[:, :3].T @ (other.camera_from_world[:, 3] - pose[:, 3]))


def _lens_of(photo: Photo) -> tuple[object, ...]:
    return photo.lens, photo.turns, *intrinsics_values(photo.camera)
