"""Measures how far the photos lie from their renders, which says whether poses need refining."""

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import spread_indices
from impasto.core.protocols import Scene, ViewSource, render_and_target, view_within

PHOTOS, SIDE = 16, 192
OUTLIER = 0.05  # a residual, past which a pixel counts less and less


def typical_shift(scene: Scene, views: ViewSource) -> float:
    """The median over some photos, in pixels of those shrunk to SIDE."""
    shifts = []
    for photo in spread_indices(len(views.cameras), PHOTOS):
        view = view_within(views, photo, SIDE)
        if min(view.camera.width, view.camera.height) > 2:
            _, image, target = render_and_target(scene, view)
            shifts.append(_shift(image.mean(dim=0), target.mean(dim=0)))
    return float(np.median(shifts or [0]))


def _shift(image: Tensor, photo: Tensor) -> float:
    """One step of Lucas-Kanade for the whole image, with a gain as the third unknown."""
    residuals = (photo - image).flatten()
    slopes = torch.stack([*torch.gradient(image), image]).flatten(1)
    weighted = slopes / (1 + (residuals / OUTLIER).square())
    normal = torch.cat([weighted @ slopes.T, weighted @ residuals[:, None]], dim=1).cpu().numpy()
    return float(np.hypot(*np.linalg.lstsq(normal[:, :3], normal[:, 3], rcond=1e-6)[0][:2]))
