"""How a lens darkens its photos towards their corners.

With ρ the distance from the principal point, as a share of the furthest corner's, a photo is
corrected by the factor (1 + strength · ρ²) / (1 + strength / 3). That averages 1 over a photo whose
principal point is central.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from impasto.core.camera import Camera, spread_indices
from impasto.core.protocols import Scene, ViewSource, render_and_target, view_within
from impasto.core.view import View, squared_slopes

MEAN_SQUARE = 1 / 3  # of ρ over a photo
WEAKEST, STRONGEST = -0.5, 3.0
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


def correction(strength: float, squares: Any) -> Any:
    """The factor at these values of ρ²."""
    return (1 + strength * squares) / (1 + strength * MEAN_SQUARE)


def devignetted(view: View, strength: float, whole: Camera) -> View:
    """`view` may have only some pixels of the photo whose camera is `whole`."""
    if strength == 0:
        return view
    red, green, blue = (gain * correction(strength, 0) for gain in view.gains or (1, 1, 1))
    return replace(view, gains=(red, green, blue), vignetting=strength / corner_slope(whole))


def measured_strength(scene: Scene, views: ViewSource) -> float:
    """Of the vignetting that the photos have and the scene lacks, as the median of a few."""
    strengths = []
    for photo in spread_indices(len(views.cameras), _PHOTOS):
        view = view_within(views, photo, _SIDE)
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
