"""Finds distractors in small renders of any Scene.

As in RobustNeRF (Sabour et al., 2023), a distractor is a whole patch of high residuals. But so is
whatever the scene has yet to learn. So other photos must see the same surface, agree with the scene
there, and differ from this one.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
import torch
from numpy.typing import NDArray
from torch.nn.functional import adaptive_avg_pool2d

from impasto.core.camera import Array, Camera
from impasto.core.config import DistractorConfig
from impasto.core.exposure import median_gains
from impasto.core.protocols import Scene, ViewSource, render_and_target, view_within
from impasto.core.vignetting import Vignetting, devignetted

Mask = NDArray[np.bool_]

SIDE = 64  # cells along each side of a photo, whatever its shape
PATCH, LEAST_CELLS = 3, 16  # across and in all; anything thinner or smaller is detail
# The ranks by distance of the photos that may vouch for a surface. In a video, the nearest frames
# all show the same passer-by.
WITNESSES = 0, 1, 2, 3, 4, 5, 6, 8, 10, 13, 17, 22, 28, 36, 46, 60
LEAST_WITNESSES, LEAST_AGREEING = 2, 0.3  # the others may have passers-by of their own
UNSEEN = 0.25  # of a vote against, from a cell that too few others see
SAME_DEPTH = 0.1
SAME_DETAIL = 0.4  # a correlation
FAINT = 0.55  # of the threshold: how far a distractor extends, and below which a photo agrees
MOST_SHARE = 0.4  # of a photo; more is a wrong pose or a change of light


class Residuals(NamedTuple):
    camera: Camera
    errors: NDArray[np.float32]  # [SIDE, SIDE], in thresholds
    depths: NDArray[np.float32]
    colours: NDArray[np.float32]  # [3, SIDE, SIDE], of the photo at the scene's exposure
    rendered: NDArray[np.float32]  # its brightness
    threshold: float


def residuals_of(
    scene: Scene, views: ViewSource, photo: int, config: DistractorConfig, vignetting: Vignetting
) -> Residuals:
    """After the gains that suit most of the photo, so that exposure is no distractor."""
    view = view_within(views, photo, 2 * SIDE)
    render, *pair = render_and_target(scene, devignetted(view, vignetting, view.camera))
    planes = torch.cat([*pair, render.depth[None]])
    cells = adaptive_avg_pool2d(planes, SIDE).cpu().numpy()
    ours, theirs = cells[:3], cells[3:6]
    gains = median_gains(*(part.reshape(3, -1)[:, ::3] for part in (ours, theirs))).astype(
        np.float32
    )
    errors = np.abs((gains[:, None, None] * ours).clip(max=1) - theirs).max(axis=0)
    threshold = max(config.min_error, config.medians * np.median(errors))
    return Residuals(
        view.camera.resized(SIDE, SIDE),
        errors / threshold,
        cells[6],
        theirs / gains[:, None, None],
        ours.mean(axis=0),
        threshold,
    )


def confirmed(photo: int, every: Sequence[Residuals], eyes: Array) -> Mask:
    """The photo's patches of high residuals, where its neighbours find the scene right."""
    own = every[photo]
    cores = _cores(own)
    if not cores.any():
        return cores
    rays = own.camera.rays_through(own.camera.pixel_centres()[cores.ravel()])
    points = own.camera.eye + rays * own.depths[cores, None]
    agreeing, seeing = np.zeros((2, len(points)))
    order = np.linalg.norm(eyes - eyes[photo], axis=1).argsort()
    for index in order[[rank for rank in WITNESSES if rank < len(order)]]:
        if index != photo:
            other = every[index]
            pixels, depths, inside = other.camera.pixels_of(points)
            x, y = np.where(inside[:, None], pixels, 0).astype(int).T
            inside &= np.abs(other.depths[y, x] - depths) < SAME_DEPTH * depths
            seeing += inside
            differences = np.abs(other.colours[:, y, x] - own.colours[:, cores]).max(axis=0)
            agreeing += inside & (other.errors[y, x] < FAINT) & (differences > own.threshold)
    votes = np.zeros(cores.shape)
    vouched = (agreeing >= LEAST_WITNESSES) & (agreeing >= LEAST_AGREEING * seeing)
    votes[cores] = np.where(vouched, 1, np.where(seeing < LEAST_WITNESSES, -UNSEEN, -1))
    return _grown(own, cores, votes)


def persisting(own: Residuals, earlier: Mask) -> Mask:
    """Those that were confirmed before, and that the scene still does not show."""
    return _grown(own, _cores(own), np.where(earlier, 1.0, -1.0))


def _cores(own: Residuals) -> Mask:
    """Patches of high residuals, but for those that only glare: brighter, with the same detail."""
    cores: Mask = scipy.ndimage.grey_opening(own.errors > 1, PATCH)
    regions, count = scipy.ndimage.label(cores)
    if count == 0:
        return cores
    greys = np.stack([own.rendered, own.colours.mean(axis=0)])
    ours, theirs = greys - scipy.ndimage.uniform_filter(greys, (1, PATCH, PATCH))
    shared, first, second, brighter = (
        np.bincount(regions[cores], values[cores], count + 1)
        for values in (ours * theirs, ours**2, theirs**2, greys[1] - greys[0])
    )
    glaring = (brighter > 0) & (shared > SAME_DETAIL * np.sqrt(first * second))
    cores[(glaring | (np.bincount(regions.ravel()) < LEAST_CELLS))[regions]] = False
    return cores


def _grown(own: Residuals, cores: Mask, votes: Array) -> Mask:
    """The cores whose cells' votes add up in favour, with their fainter parts and a margin."""
    regions, count = scipy.ndimage.label(cores)
    totals = np.bincount(regions[cores], votes[cores], count + 1)
    faint = scipy.ndimage.uniform_filter(own.errors.clip(max=1), PATCH) > FAINT
    mask: Mask = scipy.ndimage.binary_dilation(
        totals[regions] > 0, iterations=2 * PATCH, mask=faint
    )
    mask = scipy.ndimage.binary_fill_holes(scipy.ndimage.maximum_filter(mask, PATCH))
    return mask & bool(mask.mean() <= MOST_SHARE)
