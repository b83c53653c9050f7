"""Where an export stands, and the way from there back to the capture's coordinates."""

from typing import NamedTuple

import numpy as np
import scipy

from impasto.core.camera import Array
from impasto.core.framing import USUAL_UP, Framing, unit
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.formats.file import SplatFile, gaussians_of

# The cameras give only an estimate of up. This close to an axis, the axis is the better guess.
_ALONG_AN_AXIS = np.cos(np.radians(3))


class ExportTransform(NamedTuple):
    turn: Array  # [3, 3]
    shift: Array  # [3]

    def of_points(self, points: Array) -> Array:
        return points @ self.turn.T + self.shift


def placed(
    opened: OpenedScene, *, upright: bool, format_has_up: bool = False
) -> tuple[ExportTransform | None, SplatFile]:
    """The move that its content must make, and a file with no Gaussians that records where it is.

    `upright` puts −y up and the subject at the origin, with the first view along +z. Otherwise a
    format that says which way is up gets only the least turn that makes it true.
    """
    none = gaussians_of(*(np.zeros((0, *shape)) for shape in ((3,), (3,), (4,), (), (1, 3))))
    old, rotation = opened.framing, opened.rotation
    move = _centred(old) if upright else _levelled(old.up) if format_has_up else None
    if move is None:
        return None, SplatFile(none, offset=opened.origin, framing=old, rotation=rotation)
    back = move.turn.T if rotation is None else rotation @ move.turn.T
    framing = Framing(move.of_points(old.eye), move.of_points(old.target), move.turn @ old.up)
    offset = tuple((opened.origin - back @ move.shift).tolist())
    return move, SplatFile(none, offset=offset, framing=framing, rotation=back)


def _centred(framing: Framing) -> ExportTransform:
    right, ahead, up = framing.axes()
    turn = np.array([right, -up, ahead])
    return ExportTransform(turn, -turn @ framing.target)


def _levelled(up: Array) -> ExportTransform | None:
    up = unit(up)
    up = up.round() if np.abs(up).max() > _ALONG_AN_AXIS else up
    if np.array_equal(up, USUAL_UP):
        return None
    turn = scipy.spatial.transform.Rotation.align_vectors([USUAL_UP], [up])[0].as_matrix()
    return ExportTransform(turn.round(15), np.zeros(3))
