"""One HTML page that holds a scene, as SPZ or I4D, and the player in `player/` that draws it."""

import base64
import html
import io
import json
import re
from dataclasses import asdict, replace
from importlib.resources import files
from pathlib import Path

import numpy as np
import torch

from impasto.core.camera import Array
from impasto.core.framing import Framing
from impasto.core.timing import playing_seconds
from impasto.core.world_frame import FAR_FROM_ORIGIN
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.formats import i4d, spz
from impasto.splat.formats.file import NO_OFFSET, Packing, SplatFile
from impasto.splat.formats.table import Format

_SCRIPTS = {
    "worker": ("spz.js", "i4d.js", "worker.js"),
    "player": ("renderer.js", "orbit.js", "clock.js", "main.js"),
}
_DATA = re.compile(rb'<script id="splats"[^>]*>([^<]*)<')


def page_format(title: str, opened: OpenedScene, near: float) -> Format:
    shift = np.zeros(3)  # taken from the positions of the page that was last encoded

    def encode(file: SplatFile, packing: Packing) -> bytes:
        framing = file.framing
        assert framing is not None
        # Positions that far out are those of a map, which a page must not give away.
        on_a_map = np.abs(framing.target).max() > FAR_FROM_ORIGIN * framing.distance
        shift[:] = framing.target if on_a_map else 0
        framing = Framing(framing.eye - shift, framing.target - shift, framing.up)
        file = replace(_shifted(file, -shift), framing=framing, offset=NO_OFFSET, rotation=None)
        settings = {name: vector.tolist() for name, vector in vars(framing).items()}
        settings |= {"fieldOfView": asdict(opened.field_of_view), "near": near}
        settings["background"] = opened.background
        plain = replace(packing, spz_axes="ply")
        content = spz.encode(file, plain) if file.motion is None else i4d.encode(file, plain)
        settings["seconds"] = file.motion and playing_seconds(file.motion.time_range)
        parts = {
            "title": html.escape(title),
            "settings": json.dumps(settings),
            "splats": base64.b64encode(content).decode(),
            **{name: "\n".join(map(_source, names)) for name, names in _SCRIPTS.items()},
        }
        page = re.sub(r"\{\{(\w+)\}\}", lambda slot: parts[slot[1]], _source("page.html"))
        return page.encode(errors="replace")

    return Format(encode, lambda path, _: _shifted(_read_back(path), shift), adjustable=True)


def _shifted(file: SplatFile, shift: Array) -> SplatFile:
    means = (file.gaussians.means.double() + torch.from_numpy(shift)).float()
    return replace(file, gaussians=file.gaussians._replace(means=means))


def _source(name: str) -> str:
    return (files("impasto.export") / "player" / name).read_text("utf-8")


def _read_back(path: Path) -> SplatFile:
    found = _DATA.search(path.read_bytes())
    assert found is not None
    content = base64.b64decode(found[1])
    if content.startswith(i4d.MAGIC):
        return i4d.decode(io.BytesIO(content))
    return spz.decode(io.BytesIO(content), Packing(spz_axes="ply"))
