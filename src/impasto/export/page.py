"""One HTML page that holds a scene, as SPZ or I4D, and the player in `player/` that draws it."""

import base64
import html
import io
import json
import re
from dataclasses import replace
from importlib.resources import files
from pathlib import Path

from impasto.core.framing import FIELD_OF_VIEW
from impasto.core.timing import playing_seconds
from impasto.splat.formats import i4d, spz
from impasto.splat.formats.file import Packing, SplatFile
from impasto.splat.formats.table import Format
from impasto.train.subject import Subject

_SCRIPTS = {
    "worker": ("spz.js", "i4d.js", "worker.js"),
    "player": ("renderer.js", "orbit.js", "clock.js", "main.js"),
}
_DATA = re.compile(rb'<script id="splats"[^>]*>([^<]*)<')


def page_format(title: str, subject: Subject, near: float) -> Format:
    background = subject.background

    def encode(file: SplatFile, packing: Packing) -> bytes:
        assert file.framing is not None
        view = {name: vector.tolist() for name, vector in vars(file.framing).items()}
        settings = {**view, "fieldOfView": FIELD_OF_VIEW, "background": background, "near": near}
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

    return Format(encode, _read_back, adjustable=True)


def _source(name: str) -> str:
    return (files("impasto.export") / "player" / name).read_text("utf-8")


def _read_back(path: Path, packing: Packing) -> SplatFile:
    found = _DATA.search(path.read_bytes())
    assert found is not None
    content = base64.b64decode(found[1])
    if content.startswith(i4d.MAGIC):
        return i4d.decode(io.BytesIO(content))
    return spz.decode(io.BytesIO(content), Packing(spz_axes="ply"))
