"""How a lens darkens its photos towards their corners.

With ρ the distance from the principal point, as a share of the furthest corner's, a photo is
corrected by the factor (1 + strength · ρ²) / (1 + strength / 3). That averages 1 over a photo whose
principal point is central.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from impasto.core.camera import Camera, spread_indices
from impasto.core.protocols import Scene, ViewSource, render_and_target, view_within
from impasto.core.view import View, squared_slopes

MEAN_SQUARE = 1 / 3  # of ρ over a photo
WEAKEST, STRONGEST = -0.5, 3.0
_LENS_GAP = 1.25  # between corner slopes, which is 12% in focal length
_LEAST_MEASURED = 0.15  # a slighter strength is as likely the error of a young scene
_DARK = 0.05  # below which a ratio of brightness is mostly noise
_PHOTOS, _SIDE = 8, 48  # that are measured, and their pixels
_INNER, _OUTER, _FEWEST_PIXELS = 0.2, 0.5, 32  # the rings that are compared, by ρ²


def corner_slope(camera: Camera) -> float:
    """`squared_slopes` at the furthest corner of a whole photo, so that ρ is at most 1."""
    across, down = (
        max(camera.cx, camera.width - camera.cx),
        max(camera.cy, camera.height - camera.cy),
    )
    return (across / camera.fx) ** 2 + (down / camera.fy) ** 2


class Vignetting(NamedTuple):
    """A strength for each lens. Photos whose fields of view are alike are taken to share a lens."""

    slopes: tuple[float, ...] = (1.0,)  # each lens's typical `corner_slope`
    strengths: tuple[float, ...] = (0.0,)

    @classmethod
    def zeros(cls, cameras: Sequence[Camera]) -> Self:
        slopes = np.sort([corner_slope(camera) for camera in cameras])
        lenses = np.split(slopes, 1 + np.flatnonzero(slopes[1:] > _LENS_GAP * slopes[:-1]))
        return cls(tuple(float(np.median(lens)) for lens in lenses), (0.0,) * len(lenses))

    def lens(self, camera: Camera) -> int:
        own = corner_slope(camera)
        ratios = [max(slope / own, own / slope) for slope in self.slopes]
        return ratios.index(min(ratios))

    def strength(self, camera: Camera) -> float:
        return self.strengths[self.lens(camera)]


def correction(strength: Any, squares: Any) -> Any:
    """The factor at these values of ρ²."""
    return (1 + strength * squares) / (1 + strength * MEAN_SQUARE)


def devignetted(view: View, vignetting: Vignetting, whole: Camera) -> View:
    """`view` may have only some pixels of the photo whose camera is `whole`."""
    if (strength := vignetting.strength(whole)) == 0:
        return view
    red, green, blue = (gain * correction(strength, 0) for gain in view.gains or (1, 1, 1))
    return replace(view, gains=(red, green, blue), vignetting=strength / corner_slope(whole))


def measured_vignetting(scene: Scene, views: ViewSource) -> Vignetting:
    """That which the photos have and the scene lacks."""
    zeros = Vignetting.zeros(views.cameras)
    lenses = np.array([zeros.lens(camera) for camera in views.cameras])
    photos = (np.flatnonzero(lenses == lens).tolist() for lens in range(len(zeros.slopes)))
    return zeros._replace(strengths=tuple(_measured_strength(scene, views, own) for own in photos))


def _measured_strength(scene: Scene, views: ViewSource, photos: Sequence[int]) -> float:
    """The median of a few of those photos'."""
    strengths = []
    for index in spread_indices(len(photos), _PHOTOS):
        view = view_within(views, photos[index], _SIDE)
        render, *pair = render_and_target(scene, view)
        ours, theirs = (image.mean(dim=0).numpy(force=True) for image in pair)
        squares = squared_slopes(view.camera).numpy() / corner_slope(view.camera)
        solid = ((render.alpha.cpu() > 0.9) & view.opaque().cpu()).numpy() & (ours > _DARK)
        rings = solid & (squares < _INNER), solid & (squares > _OUTER)
        if min(ring.sum() for ring in rings) >= _FEWEST_PIXELS:
            inner, outer = (np.median(theirs[ring] / ours[ring]) for ring in rings)
            near, far = (np.median(squares[ring]) for ring in rings)
            strengths.append((inner - outer) / max(outer * far - inner * near, 1e-6))
    strength = min(float(np.median(strengths or [0])), STRONGEST)
    return strength if strength >= _LEAST_MEASURED else 0.0
