"""Where an export stands, and the way from there back to the capture's coordinates."""

from typing import NamedTuple

import numpy as np
import scipy

from impasto.core.camera import Array
from impasto.core.errors import ImpastoError
from impasto.core.files.sidecar import CaptureTransform
from impasto.core.framing import USUAL_UP, Framing, unit
from impasto.core.options import ExportOptions
from impasto.core.world_frame import is_geocentric
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.formats.file import SplatFile, gaussians_of

# The cameras give only an estimate of up. This close to an axis, the axis is the better guess.
_ALONG_AN_AXIS = np.cos(np.radians(3))
_FURTHEST_ORIGIN = 1000  # distances to the subject; a float32 step there is a tenth of a pixel


class ExportTransform(NamedTuple):
    turn: Array  # [3, 3]
    shift: Array  # [3]

    def of_points(self, points: Array) -> Array:
        return points @ self.turn.T + self.shift


def placed(
    opened: OpenedScene, options: ExportOptions, *, format_has_up: bool = False
) -> tuple[ExportTransform | None, SplatFile]:
    """The move that its content must make, and a file with no Gaussians that records where it is.

    --upright puts −y up and the subject at the origin, with the first view along +z. Otherwise a
    format that says which way is up gets only the least turn that makes it true. Both are then in
    metres, if the run knows its unit. The move is rigid: writers divide by the file's `unit` last.
    A level, an origin or a scale that was set in the viewer reaches every format. A scene in the
    Earth's axes is levelled in every format too, or its tilt would say where it is.
    """
    none = gaussians_of(*(np.zeros((0, *shape)) for shape in ((3,), (3,), (4,), (), (1, 3))))
    old, rotation, stands = opened.framing, opened.rotation, options.upright or format_has_up
    metres = opened.metres if stands else None
    length = (1 / metres if metres else opened.unit) / (options.scale or 1)
    move = _centred(old) if options.upright else None
    if move is None and (
        stands := stands or opened.is_levelled or is_geocentric(opened.origin, old.up)
    ):
        move = levelled(old.up, measured=opened.is_level)
    up = old.up if move is None else move.turn @ old.up
    if (move := _as_asked(move, opened, options)) is None:
        return None, SplatFile(
            none, offset=opened.origin, framing=old, rotation=rotation, unit=length
        )
    back = move.turn.T if rotation is None else rotation @ move.turn.T
    # In a file that stands upright, a turn that was asked for corrects what is taken for level.
    framing = Framing(
        move.of_points(old.eye), move.of_points(old.target), up if stands else move.turn @ old.up
    )
    offset = tuple((opened.origin - back @ move.shift).tolist())
    return move, SplatFile(
        none,
        offset=offset,
        framing=framing if framing.is_sound else None,
        rotation=back,
        unit=length,
    )


def way_back(placement: SplatFile, stored_in: float = 1.0) -> CaptureTransform:
    """`stored_in` is a further unit, which a format needs for its range and a reader undoes."""
    offset, rotation, length = placement.offset, placement.rotation, placement.unit
    return CaptureTransform(offset, rotation, length * stored_in, length)


def _as_asked(
    move: ExportTransform | None, opened: OpenedScene, options: ExportOptions
) -> ExportTransform | None:
    """With --origin or the viewer's, and then --rotate about it."""
    edited = None if options.upright else opened.edits.origin
    if options.origin is None and edited is None and options.rotate is None:
        return move
    turn, shift = move or (np.eye(3), np.zeros(3))
    if options.origin is not None:
        point = opened.from_capture(options.origin)
        if (
            np.linalg.norm(point - opened.framing.target)
            > _FURTHEST_ORIGIN * opened.framing.distance
        ):
            raise ImpastoError(
                f"--origin is so far from {opened.name} that a file could not hold its detail. "
                "Give a point near it, in the capture's coordinates."
            )
        shift = -turn @ point
    elif edited is not None:
        shift = -turn @ edited
    angles = options.rotate or (0, 0, 0)
    extra = (
        scipy.spatial.transform.Rotation.from_euler("xyz", angles, degrees=True)
        .as_matrix()
        .round(15)
    )
    return ExportTransform(extra @ turn, extra @ shift)


def _centred(framing: Framing) -> ExportTransform:
    right, ahead, up = framing.axes()
    turn = np.array([right, -up, ahead])
    return ExportTransform(turn, -turn @ framing.target)


def levelled(up: Array, *, measured: bool) -> ExportTransform | None:
    up = unit(up)
    up = up.round() if np.abs(up).max() > (1 - 1e-8 if measured else _ALONG_AN_AXIS) else up
    if np.array_equal(up, USUAL_UP):
        return None
    turn = scipy.spatial.transform.Rotation.align_vectors([USUAL_UP], [up])[0].as_matrix()
    return ExportTransform(turn.round(15), np.zeros(3))
