"""Finds photos that disagree with their poses, and an --init scene that disagrees with the photos.

Both compare a photo's detail with a render's. Broad shapes, such as sky above ground, would match
under almost any pose.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import avg_pool2d

from impasto.core.camera import Array, Camera, spread_indices, typical_depth
from impasto.core.frame import Frame
from impasto.core.options import TrainOptions
from impasto.core.plan import Plan
from impasto.core.protocols import RenderOptions, Scene, ViewSource
from impasto.core.view import SeedPoints, View
from impasto.ops.backend import CPU, kernels_for
from impasto.ops.setup import Setup
from impasto.splat.seeding import FEWEST_SEEDS, GAP_CELLS
from impasto.splat.starting import start_splats
from impasto.splat.stereo import points_from_photos

FEWEST_PHOTOS = 6  # with fewer, there is no majority to disagree with
GOOD_QUANTILE = 0.8  # of the photos' correlations, which marks a good photo's
LEAST_SHARE = 0.55  # of that; right poses get over 0.7, and wrong ones about 0.2
# A trial can paint a wrong photo where few others look. So one needs this higher share, if it
# matches the seed points' colours no better than chance does.
LEAST_SHARE_UNSUPPORTED, CHANCE = 0.7, 0.15
LEAST_GOOD = 0.6  # below it, the trial has not found the scene, and can judge no photo
LEAST_FOR_INIT = 0.25  # in the best view; a scene that lies elsewhere gets about 0.1

_GREY = (0.5, 0.5, 0.5)
_WINDOW = 7  # pixels
_FLAT = 0.01**2  # a variance; two pictures that are both flatter than this agree
_INIT_VIEWS, _INIT_SIDE = 16, 96


@dataclass(frozen=True)
class Trial:
    """A tiny run of Gaussians, in which the photos that agree outvote those that do not."""

    side: int  # pixels
    epochs: int
    least_steps: int
    gaussians_a_photo: int
    least_gaussians: int


# The quick one's images are those that seeding will shrink anyway.
QUICK, THOROUGH = Trial(GAP_CELLS, 2, 100, 20, 2000), Trial(64, 6, 200, 60, 6000)


def disagreeing(views: ViewSource, frame: Frame, seed_correlations: Sequence[float]) -> list[int]:
    """Each test is dearer than the one before, and runs only if that one suspects a photo.

    `seed_correlations` are from data/seed_colours.py, if the capture has points.
    """
    everyone, by_seeds = list(range(len(views.cameras))), np.array(seed_correlations)
    low = _below_the_rest(by_seeds, LEAST_GOOD / 2, LEAST_SHARE)
    if len(everyone) < FEWEST_PHOTOS or low == []:
        return []
    shares = np.full(len(everyone), LEAST_SHARE)
    if low is not None:
        shares[by_seeds < CHANCE] = LEAST_SHARE_UNSUPPORTED
    seeds = views.seed_points()
    if seeds is None or len(seeds.positions) < FEWEST_SEEDS:
        seeds = points_from_photos(views, np.random.default_rng(0), QUICK.least_gaussians // 2)
    if typical_depth(views.cameras, seeds.positions) is None:
        return []  # training itself says that no camera sees a point
    found = _correlations(QUICK, views, everyone, seeds, frame)
    if not _below_the_rest(found, LEAST_GOOD, LEAST_SHARE):
        return []
    kept = everyone
    for _ in range(2):  # without the worst, the scene is sharper and shows up the others
        found = _correlations(THOROUGH, views, kept, seeds, frame)
        if not (wrong := _below_the_rest(found, LEAST_GOOD, shares[kept])):
            break
        kept = np.delete(kept, wrong).tolist()
    return sorted(set(everyone) - set(kept))


def resembles_photos(scene: Scene, views: ViewSource) -> bool:
    """One view is enough, since the scene may cover only a part of the capture."""
    indices = spread_indices(len(views.cameras), _INIT_VIEWS)
    shrunk = _ShrunkViews(views, indices, _INIT_SIDE, None)
    found = [_correlation(scene, shrunk.view(i), where_drawn=True) for i in range(len(indices))]
    return max(found) >= LEAST_FOR_INIT


def _below_the_rest(
    correlations: Array, least_good: float, share: Array | float
) -> list[int] | None:
    """None if even the good ones are too low to judge by."""
    if len(correlations) == 0 or (good := np.quantile(correlations, GOOD_QUANTILE)) < least_good:
        return None
    low: list[int] = np.flatnonzero(correlations < share * good).tolist()
    return low


def _correlations(
    trial: Trial, views: ViewSource, indices: Sequence[int], seeds: SeedPoints, frame: Frame
) -> Array:
    shrunk, count = _ShrunkViews(views, indices, trial.side, seeds), len(indices)
    steps = max(trial.least_steps, trial.epochs * count)
    most = max(trial.least_gaussians, trial.gaussians_a_photo * count)
    plan, options = Plan(steps, None, trial.side, most, _GREY), TrainOptions(sh_degree=0)
    method = start_splats(shrunk, None, Setup(options, plan, frame, CPU, kernels_for()), _unheard)
    for step in range(steps):
        method.step(shrunk, step / steps, None)
    scene = method.scene()
    return np.array([_correlation(scene, shrunk.view(index)) for index in range(count)])


def _unheard(text: str) -> None:
    """Only a start from --init has anything to say."""


def _correlation(scene: Scene, view: View, *, where_drawn: bool = False) -> float:
    render = scene.render(view.camera, RenderOptions(_GREY))
    image = render.colour.clamp(0, 1).cpu()
    pair = torch.stack([image, view.target_for(image, _GREY)])
    ours, theirs = pair - avg_pool2d(pair, _WINDOW, 1, _WINDOW // 2, count_include_pad=False)
    if where_drawn:
        drawn = render.alpha.cpu() > 0.5
        if drawn.sum() < 4 * _WINDOW**2:
            return 0.0
        ours, theirs = ours[:, drawn], theirs[:, drawn]
    variances = (ours.square().mean() + _FLAT) * (theirs.square().mean() + _FLAT)
    return float(((ours * theirs).mean() + _FLAT) / variances.sqrt())


class _ShrunkViews:
    """Some of the views, at most `side` pixels long."""

    def __init__(
        self, views: ViewSource, indices: Sequence[int], side: int, seeds: SeedPoints | None
    ) -> None:
        self._views, self._indices, self._seeds = views, indices, seeds
        whole = [views.cameras[index] for index in indices]
        self._factors = [max(1.0, max(camera.width, camera.height) / side) for camera in whole]
        self.cameras: Sequence[Camera] = [camera.within(side) for camera in whole]

    def view(self, index: int, downscale: float = 1.0) -> View:
        return self._views.view(self._indices[index], downscale * self._factors[index])

    def seed_points(self) -> SeedPoints | None:
        return self._seeds
