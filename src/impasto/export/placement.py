"""Where an export stands, and the way from there back to the capture's coordinates."""

from typing import NamedTuple

import numpy as np

from impasto.core.camera import Array
from impasto.core.framing import Framing
from impasto.splat.formats.file import SplatFile, gaussians_of
from impasto.train.subject import Subject


class Move(NamedTuple):
    turn: Array  # [3, 3]
    shift: Array  # [3]

    def of_points(self, points: Array) -> Array:
        return points @ self.turn.T + self.shift


def placed(subject: Subject, *, upright: bool) -> tuple[Move | None, SplatFile]:
    """The move that its content must make, and a file with no Gaussians that records where it is.

    Upright is −y up, with the first view along +z at the origin.
    """
    none = gaussians_of(*(np.zeros((0, *shape)) for shape in ((3,), (3,), (4,), (), (1, 3))))
    old, rotation = subject.framing, subject.rotation
    if not upright:
        return None, SplatFile(none, offset=subject.origin, framing=old, rotation=rotation)
    right, ahead, up = old.axes()
    turn = np.array([right, -up, ahead])
    move = Move(turn, -turn @ old.target)
    back = turn.T if rotation is None else rotation @ turn.T
    framing = Framing(move.of_points(old.eye), move.of_points(old.target), turn @ old.up)
    offset = tuple((subject.origin - back @ move.shift).tolist())
    return move, SplatFile(none, offset=offset, framing=framing, rotation=back)
