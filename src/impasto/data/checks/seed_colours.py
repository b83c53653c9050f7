"""Compares a photo with the colours of the seed points that its pose puts in it."""

from typing import NamedTuple

import numpy as np

from impasto.core.view import SeedPoints, View

_MOST_POINTS = 6000
_CELLS = 8  # along each side


class Correlation(NamedTuple):
    value: float  # about zero for a wrong pose; hidden points lower it for a right one
    points: int

    @property
    def z_score(self) -> float:
        return float(self.value * np.sqrt(self.points))


def seed_correlation(view: View, seeds: SeedPoints) -> Correlation:
    """Each cell's mean is taken out, since sky above ground would match under almost any pose."""
    camera, stride = view.camera, 1 + len(seeds.positions) // _MOST_POINTS
    pixels, _, inside = camera.pixels_of(seeds.positions[::stride])
    x, y = pixels[inside].astype(int).T
    cells = y * _CELLS // camera.height * _CELLS + x * _CELLS // camera.width
    counts = np.bincount(cells).clip(1)
    ours, theirs = (
        levels - (np.bincount(cells, levels) / counts)[cells]
        for levels in (view.pixels.numpy()[:3, y, x].sum(0), seeds.colours[::stride][inside].sum(1))
    )
    norm = np.sqrt(np.square(ours).sum() * np.square(theirs).sum())
    return Correlation(float((ours * theirs).sum() / max(norm, 1.0)), len(cells))
