"""What a user has done to a scene in the viewer. None of it changes the checkpoint."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from impasto.core.camera import Array
from impasto.core.files.schema import Finite3, Positive
from impasto.core.trim import Cut
from impasto.core.world_frame import as_vector


@dataclass(frozen=True)
class Edits:
    """In the scene's own coordinates."""

    version: Literal[1] = 1
    cuts: tuple[Cut, ...] = ()
    up: Finite3 | None = None
    origin: Finite3 | None = None
    metres: Positive | None = None  # in one of its units
    first_view: tuple[Finite3, Finite3] | None = None  # the eye, and the point to orbit

    def __post_init__(self) -> None:
        if self.up is not None and abs(np.linalg.norm(self.up) - 1) > 1e-3:
            raise ValueError("`up` must have a length of 1")
        if self.first_view is not None and self.first_view[0] == self.first_view[1]:
            raise ValueError("`first_view` must have two different points")

    def moved(self, scale: float, rotation: Array, shift: Array) -> "Edits":
        """In a world where each point x has become scale · rotation · x + shift."""

        def point(old: Finite3) -> Finite3:
            return as_vector(scale * rotation @ old + shift)

        return Edits(
            cuts=tuple(cut.moved(scale * rotation, shift) for cut in self.cuts),
            up=self.up and as_vector(rotation @ self.up),
            origin=self.origin and point(self.origin),
            metres=self.metres and self.metres / scale,
            first_view=self.first_view and (point(self.first_view[0]), point(self.first_view[1])),
        )
