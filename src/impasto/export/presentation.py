"""How an export first appears, and the tour that a page or a site plays."""

import html
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from impasto.core.camera import Camera
from impasto.core.errors import ImpastoError
from impasto.core.files.naming import natural_key
from impasto.core.framing import Framing
from impasto.core.options import ExportOptions, flag
from impasto.core.protocols import RenderOptions, Scene
from impasto.core.view import parse_colour
from impasto.export.paths.camera_path import SIZE, CameraPath
from impasto.export.paths.path_reader import read_path
from impasto.export.source import ExportSource
from impasto.run.folder import CAMERA_PATHS
from impasto.run.pictures import as_pixels
from impasto.run.viewing.layout import middle_depth
from impasto.run.viewing.opened import OpenedScene

TOUR_SECONDS, TOUR_POSES, MOST_TOUR_POSES = 24, 48, 160
_DISTANCE = 4.0  # of the first view, in a player's units


def presented(opened: OpenedScene, scene: Scene, options: ExportOptions) -> OpenedScene:
    if options.background is not None:
        opened = replace(opened, background=parse_colour(options.background))
    if (view := options.first_view) is None:
        return opened
    if view.lower().endswith(".json"):
        camera = read_path(Path(view), opened).cameras[0]
    elif opened.run is None:
        raise ImpastoError(f"{opened.name} has no photos. Give --first-view a camera_path.json.")
    else:
        camera = opened.cameras()[opened.photo_named(view)]
    depth = middle_depth(scene, camera) or opened.framing.distance
    return replace(opened, framing=Framing.along(camera, depth, opened.framing.up))


def for_a_player(options: ExportOptions, opened: OpenedScene) -> ExportOptions:
    """Upright and centred, so that it tells no place on Earth, and in a unit that suits a SOG."""
    if options.scale or options.rotate or options.origin:
        raise ImpastoError(
            "A page or a site has no coordinates to set. Leave out --scale, --rotate and --origin."
        )
    distance = opened.framing.distance * (opened.metres or 1 / opened.unit)
    return replace(options, upright=True, scale=float(np.clip(_DISTANCE / distance, 1e-9, 1e9)))


def without_a_player(options: ExportOptions, *, has_a_view: bool = False) -> ExportOptions:
    for name in ("title", "background", "tour"):
        if getattr(options, name) is not None:
            raise ImpastoError(f"{flag(name)} is for an .html page, or for --site. Leave it out.")
    if options.first_view is not None and not has_a_view:
        raise ImpastoError(
            "This format holds no view. --first-view is for .html, .ply, .i4d and --site."
        )
    return options


def tour_of(source: ExportSource, options: ExportOptions) -> CameraPath:
    """In the file's coordinates, with few enough cameras for a player to hold."""
    opened = source.opened
    saved = [] if opened.run is None else [*(opened.run.folder / CAMERA_PATHS).glob("path-*.json")]
    file = options.tour or max(
        saved, key=lambda p: (p.stat().st_mtime, natural_key(p.name)), default=None
    )
    if file is None:
        from impasto.export.paths.flights import default_flight  # other exports need no scipy

        lens = opened.first_view(*SIZE)
        path = default_flight(opened, source.scene, lens, TOUR_POSES, TOUR_POSES / TOUR_SECONDS)
    else:
        path = read_path(Path(file), opened)
    chosen = np.linspace(0, len(path.cameras) - 1, min(len(path.cameras), MOST_TOUR_POSES))
    cameras = [source.moved(path.cameras[round(place)]) for place in chosen]
    # A player finds a heading from each one's direction alone, which straight down has none.
    cameras = [
        replace(Framing.along(c, 1, source.framing.up).camera(1, 1), time=c.time) for c in cameras
    ]
    if _is_a_loop(cameras):
        cameras.append(cameras[0])
    return CameraPath(cameras, path.fps * len(chosen) / len(path.cameras))


def _is_a_loop(cameras: Sequence[Camera]) -> bool:
    eyes = np.array([camera.eye for camera in cameras])
    steps = np.linalg.norm(eyes - np.roll(eyes, 1, axis=0), axis=1)
    return bool(0 < steps[0] < 2 * steps[1:].max(initial=0))


def poster_of(source: ExportSource, side: int, most_bytes: int | None = None) -> bytes:
    """A WebP of the first view, in the shape of its field of view."""
    angles, motion = source.opened.field_of_view, source.motion
    slopes = np.tan(np.array([angles.horizontal, angles.vertical]) / 2)
    width, height = (side * slopes / slopes.max()).round().clip(1).astype(int).tolist()
    camera = source.framing.camera(width, height, angles)
    camera = camera if motion is None else replace(camera, time=motion.time_range[0])
    colour = source.whole_scene.render(camera, RenderOptions(source.opened.background)).colour
    picture = Image.fromarray(as_pixels(colour))
    while True:
        picture.save(content := io.BytesIO(), "WEBP", quality=60)
        if most_bytes is None or content.tell() <= most_bytes or max(picture.size) < 32:
            return content.getvalue()
        picture.thumbnail((3 * max(picture.size) // 4,) * 2)


def page_parts(opened: OpenedScene, name: str, options: ExportOptions) -> dict[str, str]:
    return {
        "title": html.escape(name if options.title is None else options.title),
        "heading": html.escape(options.title or ""),
        "background": "#" + bytes(round(255 * level) for level in opened.background).hex(),
        "fit": "contain" if opened.field_of_view.contain else "cover",
    }


def filled(template: str, parts: Mapping[str, str]) -> bytes:
    """In one pass, so that a part's own braces stay text."""
    return re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], template).encode(errors="replace")
