"""Pictures of cameras from above: as posing finds them, or with the photos that it left out."""

import posixpath
import textwrap
from collections.abc import Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from impasto.core.camera import Array, eyes_of, spread_indices, up_of
from impasto.core.files.naming import natural_key
from impasto.core.framing import heading_of, unit
from impasto.core.view import SeedPoints
from impasto.data.poses.colmap import find_models, read_colmap
from impasto.data.prepare.photos import save_image
from impasto.data.sfm.job import IMAGES

PICTURE = "cameras.png"
_WIDTH, _MAP_HEIGHT, _MARGIN = 1200, 720, 48
_COLUMNS, _MOST_SHOWN, _CELL = 5, 20, (240, 200)
_MOST_NAMED, _MOST_POINTS = 40, 20_000
_PAPER, _INK, _POSED, _BESIDE_A_GAP = "#f7f6f3", "#222222", "#2563c9", "#d9480f"
_NIGHT, _GROWING = "#0e0d0c", "#f0a83c"


def draw_cameras(project: Path, failures: Mapping[str, str]) -> None:
    listing = read_colmap(project, find_models(project))
    poses = {e.name: e.camera_from_world for e in listing.train if e.camera_from_world is not None}
    lost = sorted(failures, key=natural_key)
    shown = [lost[index] for index in spread_indices(len(lost), _MOST_SHOWN)]
    rows = -(-len(shown) // _COLUMNS)
    picture = Image.new("RGB", (_WIDTH, _MAP_HEIGHT + _MARGIN + rows * _CELL[1]), _PAPER)
    draw = ImageDraw.Draw(picture)
    _draw_map(draw, poses, listing.seeds, lost)
    title = f"{len(poses)} posed photos, from above. Orange ones were taken next to one left out."
    _write(draw, (12, 10), title, 18)
    some = f"{len(shown)} of the " * (len(shown) < len(lost))
    _write(draw, (12, _MAP_HEIGHT + 12), f"{some}{len(lost)} left out", 18)
    for place, name in enumerate(shown):
        x, y = (
            12 + place % _COLUMNS * _CELL[0],
            _MAP_HEIGHT + _MARGIN + place // _COLUMNS * _CELL[1],
        )
        with Image.open(project / IMAGES / name) as photo:
            photo.thumbnail((_CELL[0] - 24, _CELL[1] - 64))
            picture.paste(photo.convert("RGB"), (x, y))
            _write(
                draw,
                (x, y + photo.height + 4),
                f"{name[-32:]}\n{textwrap.fill(failures[name], 34)}",
                12,
            )
    save_image(project / PICTURE, picture)


def draw_model(poses: Array, points: Array) -> Image.Image:
    """A model that is still growing, on a dark ground."""
    picture = Image.new("RGB", (_WIDTH, _MAP_HEIGHT), _NIGHT)
    draw = ImageDraw.Draw(picture)
    for triangle in _draw_points(draw, poses, points, size=2):
        draw.polygon(triangle, _GROWING)
    return picture


def _draw_map(
    draw: ImageDraw.ImageDraw,
    poses: Mapping[str, Array],
    seeds: SeedPoints | None,
    lost: Sequence[str],
) -> None:
    points = np.zeros((0, 3)) if seeds is None else seeds.positions
    triangles = _draw_points(draw, np.array([*poses.values()]), points, size=1)
    order = sorted([*poses, *lost], key=natural_key)
    beside = {a for pair in pairwise(order) for a, b in (pair, pair[::-1]) if b not in poses}
    for name, triangle in zip(poses, triangles, strict=True):
        draw.polygon(triangle, _BESIDE_A_GAP if name in beside else _POSED)
        if len(poses) <= _MOST_NAMED or (name in beside and len(beside) <= _MOST_NAMED):
            x, y = triangle[0]
            _write(draw, (x + 4, y + 4), posixpath.splitext(name)[0][-20:], 11)


def _draw_points(
    draw: ImageDraw.ImageDraw, poses: Array, points: Array, size: int
) -> list[list[tuple[float, float]]]:
    """From above. Returns a triangle for each camera, whose first corner is its eye."""
    rotations = poses[:, :, :3]
    eyes, up = eyes_of(poses), up_of(rotations)
    ahead = unit(heading_of(rotations[0], up))
    plane = np.array([np.cross(ahead, up), -ahead]).T
    points = (points[:: 1 + len(points) // _MOST_POINTS] if len(points) else eyes) @ plane
    corners = np.vstack([eyes @ plane, np.quantile(points, [0.05, 0.95], axis=0)])
    page, middle = np.array([_WIDTH, _MAP_HEIGHT]), (corners.min(axis=0) + corners.max(axis=0)) / 2
    scale = ((page - 3 * _MARGIN) / np.ptp(corners, axis=0).clip(1e-12)).min()
    dots = (points - middle) * scale + page / 2
    for x, y in dots[((dots > _MARGIN) & (dots < page - 2)).all(axis=1)].tolist():
        draw.rectangle((x, y, x + size, y + size), "#9a9a94")
    triangles = []
    for rotation, tip in zip(rotations, (eyes @ plane - middle) * scale + page / 2, strict=True):
        sight = unit(heading_of(rotation, up)) @ plane
        wings = (tip + 18 * sight + side * sight[::-1] * [1, -1] for side in (-8, 8))
        triangles.append([(x, y) for x, y in (tip, *wings)])
    return triangles


def _write(draw: ImageDraw.ImageDraw, place: tuple[float, float], text: str, size: int) -> None:
    draw.text(place, text, _INK, ImageFont.load_default(size))
