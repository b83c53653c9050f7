"""The options of a run, with every choice that was left open settled."""

from dataclasses import dataclass

from impasto.core.view import Colour


@dataclass(frozen=True)
class Plan:
    steps: int | None  # exactly one of these two is set
    seconds: float | None
    resolution: int  # pixels on the longer side, at most
    max_gaussians: int
    background: Colour
    boxes: int = 1  # of a radiance field, which has no Gaussians
    every_pixel: bool = False  # in each step, as a run that a GPU began takes on any device
