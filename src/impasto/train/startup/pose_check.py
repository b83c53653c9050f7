"""Finds photos that disagree with their poses, and an --init scene that disagrees with the photos.

Both compare a photo's detail with a render's. Broad shapes, such as sky above ground, would match
under almost any pose.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from impasto.core.camera import Array, Camera, spread_indices
from impasto.core.config import CommonConfig
from impasto.core.protocols import Scene, ViewSource, render_and_target
from impasto.core.view import SeedPoints, View
from impasto.core.world_frame import WorldFrame
from impasto.data.checks.detail import WINDOW, detail_correlation
from impasto.ops.backend import CPU, kernels_for
from impasto.ops.setup import Setup
from impasto.splat.config import FloaterConfig, SizeLimitConfig, SplatConfig
from impasto.splat.seeding.points import FEWEST_SEEDS, GAP_CELLS
from impasto.splat.seeding.start import start_still
from impasto.splat.seeding.stereo import points_from_photos
from impasto.splat.trainer import Trainer
from impasto.train.config.registry import Registry

FEWEST_PHOTOS = 6  # with fewer, there is no majority to disagree with
GOOD_QUANTILE = 0.8  # of the photos' correlations, which marks a good photo's
LEAST_SHARE = 0.55  # of that; right poses get over 0.7, and wrong ones about 0.2
# A trial can paint a wrong photo where few others look. So one needs this higher share, if it
# matches the seed points' colours no better than chance does.
LEAST_SHARE_UNSUPPORTED, CHANCE = 0.7, 0.15
LEAST_GOOD = 0.6  # below it, the trial has not found the scene, and can judge no photo
OCCLUDED = 0.7, 0.35  # of a photo's height and width
LEAST_FOR_INIT = 0.25  # in the best view; a scene that lies elsewhere gets about 0.1

# Nothing here may forgive a photo for disagreeing.
_TRIAL = SplatConfig(
    sh_degree=0,
    corrections={},
    size_limits=SizeLimitConfig(max_aspect=None, min_pixels=0),
    floaters=FloaterConfig(between_until=0),
    sky=None,
    dropout=None,
)
_INIT_VIEWS, _INIT_SIDE = 16, 96


@dataclass(frozen=True)
class TrialRun:
    """A tiny run of Gaussians, in which the photos that agree outvote those that do not."""

    side: int  # pixels
    epochs: int
    least_steps: int
    gaussians_a_photo: int
    least_gaussians: int


# The quick one's images are those that seeding will shrink anyway.
QUICK, THOROUGH = TrialRun(GAP_CELLS, 2, 100, 20, 2000), TrialRun(64, 6, 200, 60, 6000)


@dataclass(frozen=True)
class PoseCheck:
    """Each test is dearer than the one before, and runs only if that one suspects a photo."""

    views: ViewSource
    frame: WorldFrame
    seed_correlations: Sequence[float] = ()  # from data/checks/seed_colours.py, if there are points

    @property
    def median_correlation(self) -> float:
        return float(np.median(self._quick))

    def disagreeing(self) -> list[int] | None:
        """None if the photos do not fit their poses even as a whole."""
        everyone, by_seeds = list(range(len(self.views.cameras))), np.array(self.seed_correlations)
        low = _below_the_rest(by_seeds, LEAST_GOOD / 2, LEAST_SHARE)
        if low == [] or _below_the_rest(self._quick, LEAST_GOOD, LEAST_SHARE) == []:
            return []
        shares, kept = np.full(len(everyone), LEAST_SHARE), everyone
        if low is not None:
            shares[by_seeds < CHANCE] = LEAST_SHARE_UNSUPPORTED
        for _ in range(2):  # without the worst, the scene is sharper and shows up the others
            wrong = _below_the_rest(self._correlations(THOROUGH, kept), LEAST_GOOD, shares[kept])
            if wrong is None and kept == everyone:
                return None
            if not wrong:
                break
            kept = np.delete(kept, wrong).tolist()
        return sorted(set(everyone) - set(kept))

    @cached_property
    def _quick(self) -> Array:
        return self._correlations(QUICK, range(len(self.views.cameras)))

    @cached_property
    def _seeds(self) -> SeedPoints:
        seeds = self.views.seed_points()
        if seeds is not None and len(seeds.positions) >= FEWEST_SEEDS:
            return seeds
        return points_from_photos(self.views, np.random.default_rng(0), QUICK.least_gaussians // 2)

    def _correlations(self, trial: TrialRun, indices: Sequence[int]) -> Array:
        shrunk, count = _ShrunkViews(self.views, indices, trial.side, self._seeds), len(indices)
        steps = max(trial.least_steps, trial.epochs * count)
        most = max(trial.least_gaussians, trial.gaussians_a_photo * count)
        config = replace(_TRIAL, max_gaussians=most)
        setup = Setup(CommonConfig(steps=steps), self.frame, CPU, kernels_for())
        model = start_still(shrunk, None, config, setup, notify=lambda text: None)
        method = Trainer(model, Registry().parts_of(config), setup, shrunk)
        for step in range(steps):
            method.step(shrunk, step / steps, None)
        scene = method.scene()
        views = map(shrunk.view, range(count))
        return np.array([_correlation(scene, view, occluded=trial is THOROUGH) for view in views])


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


def _correlation(
    scene: Scene, view: View, *, where_drawn: bool = False, occluded: bool = False
) -> float:
    render, image, photo = render_and_target(scene, view)
    image, photo = image.cpu(), photo.cpu()
    drawn = render.alpha.cpu() > 0.5 if where_drawn else None
    if drawn is not None and drawn.sum() < min(4 * WINDOW**2, drawn.numel() // 4):
        return 0.0
    return detail_correlation(image, photo, _unobstructed(image, photo) if occluded else drawn)


def _unobstructed(image: Tensor, photo: Tensor) -> Tensor | None:
    """All but the rectangle that differs most, where a passer-by may stand. None if the subject is
    there, since the rest would then match under any pose."""
    errors = (image - photo).square().sum(dim=0, keepdim=True)
    height, width = (
        max(1, int(share * n)) for share, n in zip(OCCLUDED, image.shape[1:], strict=True)
    )
    sums = avg_pool2d(errors, (height, width), 1)[0]
    top, left = divmod(int(sums.argmax()), sums.shape[1])
    counted = torch.ones_like(errors[0], dtype=torch.bool)
    counted[top : top + height, left : left + width] = False
    detail = (image - avg_pool2d(image, 3, 1, 1, count_include_pad=False)).square().sum(dim=0)
    return counted if detail[counted].sum() > detail.sum() / 2 else None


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
