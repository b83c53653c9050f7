"""Finds Gaussians that paint the sky from in front of its shell, as near ones learn faster."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from impasto.core.arrays.splats import CENTRE, COLOUR, DEPTH
from impasto.splat.floaters.haze import centres_inside
from impasto.splat.model import Model
from impasto.splat.sky.masks import SkyMask

MARGIN = 4  # pixels past the edge, to which the sky is taken to go on
MOST_DIFFERENCE = 0.25  # in colour; a wire or a twig, which is too thin for the mask, has more


def find_near_sky(model: Model[Any], mask: SkyMask) -> Tensor:
    """The rows well inside the shell whose centres lie in this photo's sky, in its colour."""
    assert model.initial.shell is not None
    camera, snapshot = mask.camera, model.at(model.table.gaussians, mask.camera.time)
    raster = model.renderer.settings_for(snapshot.gaussians, camera)
    rows, splats = model.renderer.kernels.project(snapshot.gaussians, raster, snapshot.candidates)
    x, y = splats[:, CENTRE].unbind(1)
    inside = centres_inside(splats, camera, MARGIN)
    x, y = x.clamp(0, camera.width - 1).long(), y.clamp(0, camera.height - 1).long()
    sky = np.where(mask.sky[..., None], mask.colours, np.inf)
    differences = torch.from_numpy(sky).to(splats)[y, x] - splats[:, COLOUR].clamp(max=1)
    near = splats[:, DEPTH] < model.initial.shell.foreground
    return rows[inside & near & (differences.abs().amax(dim=1) < MOST_DIFFERENCE)]
