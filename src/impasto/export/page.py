"""One HTML page that holds a scene, as SOG or I4D, and the player in `player/` that draws it."""

import base64
import json
import math
import re
from dataclasses import asdict
from importlib.resources import files
from itertools import pairwise
from typing import Any
from urllib.parse import quote

import numpy as np

from impasto.core.camera import Camera
from impasto.core.options import ExportOptions
from impasto.core.timing import playing_seconds
from impasto.export.camera_limits import camera_limits
from impasto.export.presentation import MOST_TOUR_POSES, filled, page_parts, poster_of, tour_of
from impasto.export.source import ExportSource
from impasto.run.viewing.filmed_route import ANGLE, FilmedRoute
from impasto.splat.formats import i4d

_PLAYER = files("impasto.export") / "player"
_SORTER = "sorter.js"  # a worker, which cannot use an import map
_POSTER_SIDE, _POSTER_SHARE = 640, 0.02  # pixels; of any limit on the page's size
_NEXT = '</script>\n<script class="splats" type="text/plain">'
_PLAIN_IN_A_URL = " !$&'()*+,/:;=>?@[]^`{|}"


class Page:
    """Its scene is upright and centred, so the page does not tell where on Earth that is."""

    def __init__(
        self, source: ExportSource, name: str, options: ExportOptions, unit: float
    ) -> None:
        opened, limit = source.opened, options.max_bytes
        self._settings = _settings(source, options, unit)
        poster = poster_of(source, _POSTER_SIDE, limit and int(_POSTER_SHARE * limit))
        self._parts = {
            **page_parts(opened, name, options),
            "poster": base64.b64encode(poster).decode(),
            "sorter": _source(_SORTER),
            "modules": json.dumps({"imports": _modules()}),
        }

    def holding(self, content: bytes) -> bytes:
        """Each part of a moving scene has an element, which the player reads as it arrives."""
        text = base64.b64encode(content).decode()
        ends = i4d.part_ends(content) if content.startswith(i4d.MAGIC) else [len(content)]
        cuts = [0, *(4 * math.ceil(end / 3) for end in ends)]
        pieces = [text[start:end] for start, end in pairwise(cuts)]
        settings = {**self._settings, "lengths": [*map(len, pieces)]}
        parts = {
            "settings": json.dumps(settings, separators=(",", ":")),
            "splats": _NEXT.join(pieces),
        }
        return filled(_source("page.html"), self._parts | parts)

    def room_within(self, limit: int) -> int:
        """The most bytes that it can hold, and be no larger."""
        more = i4d.MOST_PARTS - 1 if self._settings["seconds"] else 0
        lengths = len(str(limit)) + more * len(f",{limit}{_NEXT}")
        return (limit - len(self.holding(b"")) - lengths) // 4 * 3


def _settings(source: ExportSource, options: ExportOptions, unit: float) -> dict[str, Any]:
    opened, framing, motion = source.opened, source.framing, source.motion
    tour = tour_of(source, options)
    route = [*map(source.moved, opened.route)] or source.cameras
    alone = opened.field_of_view.contain
    limits = camera_limits(source.whole_scene, framing, [*route, *tour.cameras], alone=alone)
    digits = 4 - int(np.log10(framing.distance / unit))
    filmed = FilmedRoute.of(opened) if motion else None
    moments = np.linspace(*motion.time_range, MOST_TOUR_POSES) if motion else ()

    def pose_of(camera: Camera) -> list[float]:
        return [*(camera.eye / unit).round(digits), *camera.rotation[2].round(4)]

    poses = [*map(pose_of, tour.cameras)]
    return {
        "eye": (framing.eye / unit).tolist(),
        "target": (framing.target / unit).tolist(),
        "up": framing.up.tolist(),
        "fieldOfView": asdict(opened.field_of_view),
        "near": source.near / unit,
        "background": opened.background,
        "seconds": motion and playing_seconds(motion.time_range),
        "limits": np.hstack(
            [limits[:, :3].round(5), (limits[:, 3:] / unit).round(digits)]
        ).tolist(),
        "filmed": filmed
        and {
            "reach": filmed.reach * framing.distance / opened.framing.distance / unit,
            "angle": ANGLE,
            "poses": [pose_of(source.moved(filmed.camera_at(time))) for time in moments],
        },
        "tour": {"seconds": len(poses) / tour.fps, "poses": poses},
    }


def _modules() -> dict[str, str]:
    """An import map, which lets one file hold many modules with no bundler."""
    names = sorted(file.name for file in _PLAYER.iterdir() if file.name.endswith(".js"))
    return {
        f"player/{name}": "data:text/javascript," + quote(_bare(_source(name)), _PLAIN_IN_A_URL)
        for name in names
        if name != _SORTER
    }


def _bare(script: str) -> str:
    """Without its indents, blank lines, and lines of comment."""
    return re.sub(r"(?m)^ *((//|/\*\*(?!.*\*/.)|\*[ /]).*)?\n|^ +", "", script)


def _source(name: str) -> str:
    return (_PLAYER / name).read_text("utf-8")
