"""Finds the sky in a capture's photos.

A plain region matches other photos at any depth, so parallax alone cannot tell sky from a wall.
Sky is also blue or nearly white, holds few of the capture's points, and reaches the photo's top.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from impasto.core.camera import Array, Camera, spread_indices
from impasto.core.protocols import ViewSource, view_within

Mask = NDArray[np.bool_]

SIDE = 128  # pixels on the longer side of a mask
MOST_PHOTOS = 100
MOST_CONTRAST = 0.06  # between a pixel's neighbours
WHITE, LEAST_BLUE, BLUER = 0.86, 0.55, 0.1  # the blue of a cloud; of clear sky, and over its red
LOWEST = -0.1  # the sine of the elevation; from a height, the horizon dips and far land is hazy
LEAST_AREA = 0.004  # of a photo, for a region
LEAST_WIDTH, LEAST_PHOTOS = 0.4, 0.05  # sky spans that much of that share of the photos
MOST_POINTS = 0.4  # in a region, of what as large a part of the photo holds on average
NEIGHBOURS, LEAST_AGREEMENT = 4, 0.5  # of a region's directions, that are sky in those photos too
LEAST_BRIGHTNESS = 0.75  # of a region's blue, against that of all the sky
_EDGES = np.s_[0, :], np.s_[-1, :], np.s_[:, 0], np.s_[:, -1]  # a photo may lie on its side


class SkyMask(NamedTuple):
    camera: Camera
    sky: Mask  # [H, W]
    colours: NDArray[np.float32]  # [H, W, 3], of the photo

    def holds(self, points: Array) -> tuple[Mask, Mask]:
        """Whether each point [N, 3] lies in its sky, and whether in its picture."""
        pixels, _, inside = self.camera.pixels_of(points)
        x, y = np.where(inside[:, None], pixels, 0).astype(int).T
        return inside & self.sky[y, x], inside


def find_sky(views: ViewSource, up: Array) -> dict[int, SkyMask]:
    """The masks of some photos from all through the capture, or none if it shows too little sky."""
    if (seeds := views.seed_points()) is None:
        return {}
    points = seeds.positions[:: 1 + len(seeds.positions) // 5000]
    photos = spread_indices(len(views.cameras), MOST_PHOTOS)
    masks = [_candidates(views, photo, points, up) for photo in photos]
    if _enough(masks):
        blue = float(np.median(np.concatenate([mask.colours[mask.sky, 2] for mask in masks])))
        masks = [_confirmed(mask, masks, blue) for mask in masks]
    return dict(zip(photos, masks, strict=True)) if _enough(masks) else {}


def _enough(masks: Sequence[SkyMask]) -> bool:
    """Indoors, a few white pillars and windows pass every other test, but they are narrow."""
    widths = [max(mask.sky[edge].mean() for edge in _EDGES) for mask in masks]
    return bool(np.mean(np.array(widths) >= LEAST_WIDTH) >= LEAST_PHOTOS)


def _candidates(views: ViewSource, photo: int, points: Array, up: Array) -> SkyMask:
    view = view_within(views, photo, SIDE)
    camera, planes = view.camera, view.over((0.0, 0.0, 0.0)).cpu().numpy()
    red, green, blue = planes
    coloured = (blue > WHITE) & (blue > red - 0.03)
    coloured |= (blue > LEAST_BLUE) & (blue > red + BLUER) & (blue > green) & (green > red)
    coloured &= view.opaque().cpu().numpy()
    mask = SkyMask(camera, np.zeros_like(coloured), planes.transpose(1, 2, 0))
    if coloured.mean() < LEAST_AREA:
        return mask
    rays = camera.rays_through(camera.pixel_centres())
    rise = (rays @ up / np.linalg.norm(rays, axis=1)).reshape(coloured.shape)
    coloured &= rise > LOWEST
    plain = scipy.ndimage.morphological_gradient(planes.mean(axis=0), 3) < MOST_CONTRAST
    regions, count = scipy.ndimage.label(scipy.ndimage.grey_opening(coloured & plain, 2))
    pixels, _, inside = camera.pixels_of(points)
    x, y = pixels[inside].astype(int).T
    top = regions[max(_EDGES, key=lambda edge: rise[edge].mean())]
    areas, held, reaching = (
        np.bincount(part, minlength=count + 1) for part in (regions.ravel(), regions[y, x], top)
    )
    shares = areas / regions.size
    wanted = (shares >= LEAST_AREA) & (held <= MOST_POINTS * len(x) * shares) & (reaching > 0)
    wanted[0] = False
    with_clouds = scipy.ndimage.binary_fill_holes(scipy.ndimage.grey_closing(wanted[regions], 5))
    return mask._replace(sky=with_clouds & coloured)


def _confirmed(mask: SkyMask, masks: Sequence[SkyMask], usual_blue: float) -> SkyMask:
    """Without the regions that are dull, or have parallax against the nearest photos."""
    regions, count = scipy.ndimage.label(mask.sky)
    if count == 0:
        return mask
    camera, labels = mask.camera, regions[mask.sky]
    rays = camera.rays_through(camera.pixel_centres()[mask.sky.ravel()])
    others = [other for other in masks if other is not mask]
    others.sort(key=lambda other: float(np.linalg.norm(other.camera.eye - camera.eye)))
    votes = np.zeros((2, len(rays)))
    for other in others[:NEIGHBOURS]:
        votes += other.holds(other.camera.eye + rays)
    sky, seen, blue, areas = (
        np.bincount(labels, weights, count + 1)
        for weights in (*votes, mask.colours[mask.sky, 2], None)
    )
    wanted = (sky >= LEAST_AGREEMENT * seen) & (blue >= LEAST_BRIGHTNESS * usual_blue * areas)
    return mask._replace(sky=mask.sky & wanted[regions])
