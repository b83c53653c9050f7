"""The part of a scene that a command's options choose."""

import numpy as np

from impasto.core.callbacks import Notify
from impasto.core.camera import Array, meeting_point
from impasto.core.errors import ImpastoError
from impasto.core.options import Selection
from impasto.core.protocols import Scene
from impasto.core.trim import Box, Sphere, Trim
from impasto.run.viewing.layout import Layout
from impasto.run.viewing.opened import OpenedScene
from impasto.run.viewing.reframing import NothingLeftError, contents, reframed
from impasto.run.viewing.search import Search
from impasto.splat.language.scene import QueriedScene

_MOST_OF_THE_WAY = 0.7  # from the subject's middle to the usual camera


def selected(opened: OpenedScene, options: Selection, notify: Notify) -> tuple[OpenedScene, Scene]:
    """What the trim, any search and any shape leave, and `opened` with default views of that."""
    scene, crop = opened.scene_to_use(options.trim, notify), opened.crop_to_use(options.trim)
    if options.wanted is not None:
        search = Search(opened, trim=options.trim)
        contents(opened, scene, crop)
        answer = search.asked(options.wanted, options.level)
        answer = answer.trimmed(opened.saved_trim()) if options.trim else answer
        scene = _part(opened, answer, options)
    if (shape := _shape(opened, options, notify)) is None:
        return reframed(opened, scene, crop), scene
    try:
        return reframed(opened, left := scene.trimmed(Trim(shape)), shape), left
    except NothingLeftError as error:
        raise ImpastoError(
            f"Nothing of {opened.name} is inside that shape. Its first view looks at "
            f"{_as_typed(opened, opened.framing.target)}, from {opened.framing.distance:.3g} away."
        ) from error


def _shape(opened: OpenedScene, options: Selection, notify: Notify) -> Box | None:
    if options.box is not None:
        first, second = np.reshape(options.box, (2, 3))
        axes = np.eye(3) if opened.rotation is None else opened.rotation
        return Box(opened.from_capture((first + second) / 2), axes, np.abs(second - first))
    if options.sphere is not None:
        return Sphere.of(opened.from_capture(options.sphere[:3]), options.sphere[3])
    if not options.subject:
        return None
    found = _subject(opened)
    sphere = f"{_as_typed(opened, found.centre)} {found.size[0] / 2:.3g}"
    notify(f"The subject is taken to be --sphere {sphere}.")
    return found


def _subject(opened: OpenedScene) -> Sphere:
    """Where the cameras' axes meet, as wide as the longer side of the usual photo is there."""
    cameras = opened.route
    if opened.layout is not Layout.AROUND or not cameras:
        cause = (
            "is a file, with no cameras"
            if opened.run is None
            else "has cameras that circle nothing"
        )
        raise ImpastoError(f"{opened.name} {cause}. In place of --subject, give --box or --sphere.")
    centre = meeting_point(cameras)
    assert centre is not None
    distances = np.array([np.linalg.norm(camera.eye - centre) for camera in cameras])
    sines = np.sin(np.arctan([max(c.width / c.fx, c.height / c.fy) / 2 for c in cameras]))
    return Sphere.of(centre, float(np.median(distances * sines.clip(max=_MOST_OF_THE_WAY))))


def _as_typed(opened: OpenedScene, point: Array) -> str:
    """In the capture's coordinates, to about a thousandth of the first view's distance."""
    point = (point if opened.rotation is None else opened.rotation @ point) + opened.origin
    digits = max(0, 3 - int(np.log10(opened.framing.distance)))
    return " ".join(f"{value:.{digits}f}" for value in point)


def _part(opened: OpenedScene, asked: QueriedScene, options: Selection) -> Scene:
    """Only what was asked for, or all but that."""
    keeping = options.select is not None or options.select_like is not None
    found = (asked.selected if keeping else asked.matching)(opened.sample_cameras())
    if not found.any():
        raise ImpastoError(
            f"{options.wanted!r} was not found in {opened.name}. Try other words with `impasto "
            "query`, or point at it."
        )
    if found.all() and not keeping:
        raise ImpastoError(
            f"Nothing is left of {opened.name} without {options.wanted!r}. Choose a smaller "
            "--level, or widen any crop."
        )
    return asked.part(found if keeping else ~found)
