"""Lets the Gaussians that were kept close the gaps of those that were not.

They follow renders of the whole scene for a moment, so this needs no photos.
"""

import numpy as np

from impasto.core.gaussians import Gaussians, sh_degree_of
from impasto.core.splats import Lens
from impasto.splat.optimiser import Optimiser
from impasto.splat.recipe import Recipe
from impasto.splat.sharding.bands import Band
from impasto.splat.table import RowTable
from impasto.splat.usage import SIDE, Onlookers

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


def mended(
    kept: Gaussians, whole: Gaussians, onlookers: Onlookers, depth: float, steps: int
) -> Gaussians:
    kernels, cameras, table = onlookers.kernels, onlookers.cameras, RowTable.of(kept)
    boldness = min(_MOST_BOLDNESS, len(whole.means) / max(1, len(table)))
    recipe = _GENTLE.bolder(boldness)
    optimiser, random = Optimiser(kernels, table, recipe, depth, 1), np.random.default_rng(0)
    steps = min(steps, max(_FEWEST_STEPS, _MOST_ROW_STEPS // max(1, len(whole.means))))
    for step, index in enumerate(np.resize(random.permutation(len(cameras)), steps).tolist()):
        camera, background = cameras[index].within(2 * SIDE), tuple(random.random(3).tolist())
        images = []
        for gaussians in (whole, table.gaussians):
            lens = Lens(camera, onlookers.near, sh_degree_of(gaussians), onlookers.antialiased)
            rows, splats = kernels.project(gaussians, lens)
            band = Band(kernels, splats, camera)
            images.append(band.blend(background))
        wanted, drawn = images
        d_splats = band.backward(background, drawn, drawn.colour - wanted.colour, absgrad=False)
        optimiser.step_from_splats(lens, rows, d_splats, step / steps)
    return table.gaussians
