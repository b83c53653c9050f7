"""`impasto query`."""

import re
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

from impasto.core.camera import spread_indices
from impasto.core.errors import ImpastoError
from impasto.core.options import DeviceName, Example, LevelName, check_level
from impasto.core.protocols import MASK, RenderOptions
from impasto.export.target import check_absent
from impasto.ops.backend import choose_device
from impasto.run.folder import QUERIES
from impasto.run.pictures import save_picture, sheet_name
from impasto.run.viewing.highlights import heat_map
from impasto.run.viewing.opened import OpenedScene
from impasto.run.viewing.reframing import NothingLeftError, contents
from impasto.run.viewing.search import Search
from impasto.splat.language.scene import QueriedScene
from impasto.splat.language.segmenting import LEVELS
from impasto.train.events import Listener, Notice, ignore

_RESOLUTION, _SMALL, _MOST_TRIED = 1024, 96, 48


@dataclass(frozen=True)
class Answer:
    found: bool
    relevancy: float  # of the best match, from 0 to 1
    level: str
    gaussians: int  # that match
    centre: tuple[float, ...] | None  # of those, in the capture's coordinates
    pictures: tuple[Path, ...]  # a heat map and a mask for each view
    scene: QueriedScene  # it renders the layers "relevancy" and "mask"

    def to_json(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "scene"}
        return fields | {"pictures": [str(path) for path in self.pictures]}


def query(
    run: str | PathLike[str],
    text: str | None = None,
    *,
    like: Example | None = None,
    level: LevelName = "auto",
    out: str | PathLike[str] | None = None,
    views: int = 4,
    device: DeviceName = "auto",
    overwrite: bool = False,
    listener: Listener = ignore,
) -> Answer:
    """Find `text` in an embedded run, or the thing at `like`: a photo's name, and x and y in it.

    Pictures from the `views` photos that show most of it go to `out`, or the run's queries folder.
    """
    if (text is None) == (like is None):
        raise ImpastoError("Give either words to look for, or --like VIEW X Y.")
    if views < 0:
        raise ImpastoError(f"--views is {views}. Use 0 or more.")
    check_level(level)
    opened = OpenedScene.open(Path(run), choose_device(device))
    search, trim = Search(opened), opened.saved_trim()
    for note in opened.notes:
        listener(Notice(note))
    try:
        contents(opened, opened.scene().trimmed(trim), trim.crop)
    except NothingLeftError as error:
        raise ImpastoError(
            f"Nothing is left of {opened.name} to search once it is trimmed. In `impasto view`, "
            "move or widen its crop, or lower Floaters."
        ) from error
    scene = search.asked(like or text or "", level).trimmed(trim)
    means, pictures = scene.model.means[scene.selected(opened.sample_cameras())].cpu(), []
    if len(means) and opened.run is not None:
        label = re.sub(r"[^\w-]+", "_", text or " ".join(map(str, like or ())))[:60]
        folder = opened.run.folder / QUERIES / label if out is None else Path(out)
        pictures = _pictures(opened, scene, folder, views, overwrite=overwrite or out is None)
    centre = means.double().median(dim=0).values.numpy() + opened.origin if len(means) else None
    found, asked = len(means) > 0, scene.query
    place = None if centre is None else tuple(centre.tolist())
    return Answer(found, asked.peak, LEVELS[asked.level], len(means), place, tuple(pictures), scene)


def _pictures(
    opened: OpenedScene, scene: QueriedScene, folder: Path, count: int, *, overwrite: bool
) -> list[Path]:
    cameras, options = opened.cameras(), RenderOptions(opened.background, layers=(MASK,))

    def shown(index: int) -> float:
        return float(scene.render(cameras[index].within(_SMALL), options).layers[MASK].sum())

    best = sorted(spread_indices(len(cameras), _MOST_TRIED if count else 0), key=shown)[::-1]
    stems = {i: sheet_name(i + 1, opened.photos[i].name).removesuffix(".png") for i in best[:count]}
    paths = {i: [folder / f"{stem}-{n}.png" for n in ("heat", "mask")] for i, stem in stems.items()}
    written = [path for pair in paths.values() for path in pair]
    check_absent(written, overwrite=overwrite)
    for index, (heat, mask) in paths.items():
        render = scene.render(cameras[index].within(_RESOLUTION), options)
        save_picture(heat, heat_map(render))
        save_picture(mask, render.layers[MASK].float().expand(3, -1, -1))
    return written
