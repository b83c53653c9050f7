"""Lets the Gaussians that were kept close the gaps of those that were not.

They follow renders of the whole scene for a moment, so this needs no photos.
"""

import numpy as np

from impasto.core.gaussians import Gaussians, sh_degree_of
from impasto.core.splats import RasterSettings
from impasto.splat.config import Recipe
from impasto.splat.optimizer import SparseAdam
from impasto.splat.pruning.importance import SIDE, ImportanceEstimator
from impasto.splat.render.bands import Band
from impasto.splat.table import GaussianTable

_GENTLE = Recipe(
    mean_rate=3e-5,
    scale_rate=5e-3,
    quat_rate=1e-3,
    opacity_rate=2.5e-2,
    varying_colour_rate=2e-4,
    final_mean_rate=0.1,
    final_other_rates=0.1,
    betas=(0.8, 0.95),
)
_MOST_BOLDNESS = 4.0  # times those rates; the more that is gone, the further the rest must move
_MOST_ROW_STEPS, _FEWEST_STEPS = 40_000_000, 20  # large scenes get fewer steps


def finetuned(
    kept: Gaussians, whole: Gaussians, estimator: ImportanceEstimator, depth: float, steps: int
) -> Gaussians:
    kernels, cameras, table = estimator.kernels, estimator.cameras, GaussianTable.of(kept)
    boldness = min(_MOST_BOLDNESS, len(whole.means) / max(1, len(table)))
    recipe = _GENTLE.bolder(boldness)
    optimizer, random = SparseAdam(kernels, table, recipe, depth, 1), np.random.default_rng(0)
    steps = min(steps, max(_FEWEST_STEPS, _MOST_ROW_STEPS // max(1, len(whole.means))))
    for step, index in enumerate(np.resize(random.permutation(len(cameras)), steps).tolist()):
        camera, background = cameras[index].within(2 * SIDE), tuple(random.random(3).tolist())
        images = []
        for gaussians in (whole, table.gaussians):
            raster = RasterSettings(
                camera, estimator.near, sh_degree_of(gaussians), estimator.antialiased
            )
            rows, splats = kernels.project(gaussians, raster)
            band = Band(kernels, splats, camera)
            images.append(band.blend(background))
        wanted, drawn = images
        d_splats = band.backward(background, drawn, drawn.colour - wanted.colour, absgrad=False)
        optimizer.step_from_splats(raster, rows, d_splats, step / steps)
    return table.gaussians
