"""Gives each rank the pixel rows that will take it as long as the others' take them."""

from itertools import pairwise

import numpy as np
from torch import Tensor

from impasto.core.arrays.splats import BAND_STEP, CENTRE, ROUGH_BAND_STEP
from impasto.core.camera import Array, Camera
from impasto.core.distributed.group import Group
from impasto.ops.interfaces import Kernels
from impasto.splat.render.bands import Band, ShardedBand

STRIPES = 64  # of a photo at any resolution, that each have a cost
TRUST = 0.5  # in one measurement


def band_of(kernels: Kernels, group: Group, splats: Tensor, camera: Camera) -> Band:
    """For a camera that nothing has been measured for."""
    if group.size == 1:
        return Band(kernels, splats, camera)
    cuts = balanced_cuts(guessed_costs(group, splats, camera), camera.height, group.size)
    return ShardedBand(kernels, group, splats, camera, cuts)


class LoadBalancer:
    """All ranks hear the same times, so they all make the same cuts."""

    def __init__(self, kernels: Kernels, group: Group) -> None:
        self._kernels, self._group = kernels, group
        self._costs: dict[int, Array] = {}
        self._last: tuple[int, list[int]] | None = None  # the photo and the cuts of `_band`
        self._band: ShardedBand | None = None

    def band(self, photo: int, splats: Tensor, camera: Camera, *, rough: bool = False) -> Band:
        group = self._group
        if group.size == 1:
            return Band(self._kernels, splats, camera, rough=rough)
        if photo not in self._costs:
            self._costs[photo] = guessed_costs(group, splats, camera)
        step = ROUGH_BAND_STEP if rough else BAND_STEP
        cuts = balanced_cuts(self._costs[photo], camera.height, group.size, step)
        took = 0 if self._band is None else round(1e6 * self._band.seconds())
        self._band = None  # its splats and tiles make room for these
        self._band = ShardedBand(self._kernels, group, splats, camera, cuts, took, rough=rough)
        if self._last is not None:
            last, last_cuts = self._last
            self._costs[last] = corrected(self._costs[last], last_cuts, self._band.reported)
        self._last = photo, cuts
        return self._band


def guessed_costs(group: Group, splats: Tensor, camera: Camera) -> Array:
    """A splat takes about as long as a pixel. Equal rows could give one rank most of the splats."""
    stripes = (splats[:, CENTRE.stop - 1] * (STRIPES / camera.height)).clamp_(0, STRIPES - 1)
    # On a GPU, `bincount` would wait to learn the range of its input.
    counts = group.sum(stripes.histc(STRIPES, 0, STRIPES).long()).numpy(force=True)
    costs: Array = counts + camera.width * camera.height / STRIPES
    return costs / float(costs.mean())


def balanced_cuts(costs: Array, height: int, parts: int, step: int = BAND_STEP) -> list[int]:
    """From 0 to `height`, with those between at multiples of `step`."""
    edges = np.append(np.arange(0, height, step), height)
    before = _cost_above(costs, edges / height)
    wanted = np.arange(1, parts) * before[-1] / parts
    return [0, *edges[np.abs(before - wanted[:, None]).argmin(axis=1)].tolist(), height]


def corrected(costs: Array, cuts: list[int], times: list[int]) -> Array:
    """Each band's stripes, scaled part of the way to its share of the time. Their mean is 1."""
    ends, stripes = np.array(cuts) / cuts[-1], np.arange(STRIPES)
    expected, factors = np.diff(_cost_above(costs, ends)) / costs.sum(), np.zeros(STRIPES)
    for (top, bottom), share, time in zip(pairwise(STRIPES * ends), expected, times, strict=True):
        overlaps = (np.minimum(bottom, stripes + 1) - np.maximum(top, stripes)).clip(0)
        factors += overlaps * np.clip(time / max(1, sum(times)) / max(share, 1e-9), 0.25, 4)
    scaled: Array = (costs * factors**TRUST).clip(1e-3)
    return scaled / float(scaled.mean())


def _cost_above(costs: Array, fractions: Array) -> Array:
    edges, totals = np.linspace(0, 1, len(costs) + 1), np.append(0, costs.cumsum())
    above: Array = np.interp(fractions, edges, totals)
    return above
