"""Views of a scene that came with no cameras, which between them show all of it."""

import numpy as np

from impasto.core.camera import Array, Camera
from impasto.core.framing import Framing, unit
from impasto.core.protocols import Scene
from impasto.run.viewing.layout import STEEP
from impasto.splat.sky.distance import is_distant

LEAST_VIEWS, LEFT_OUT, MOST_ADDED = 6, 0.02, 200  # all but that share of the Gaussians get so many
REACH = 3.0  # first views' distances, beyond which a camera shows too little of a Gaussian's detail
SUBJECT = 0.6  # of that distance; half of the Gaussians so near its target make a subject
_SCATTER = 0.2  # of that distance, so that neighbouring views have parallax
_SAMPLE = 2000


def cameras_for(scene: Scene, framing: Framing, *, stands_alone: bool) -> list[Camera]:
    """A survey or a street reaches far beyond its first view, so more views follow it there."""
    if stands_alone:
        return framing.all_round()
    cameras, gaussians = framing.from_within(), scene.gaussians()
    if gaussians is None or not len(gaussians.means):
        return cameras
    if unit(framing.eye - framing.target) @ framing.up > STEEP:
        cameras = cameras[:2]  # from above, the rest would stand in the same place
    sample = gaussians.means[:: 1 + len(gaussians.means) // _SAMPLE]
    points, random = (
        sample[~is_distant(sample)].double().numpy(force=True),
        np.random.default_rng(0),
    )

    def shown_by(camera: Camera) -> Array:
        _, depths, inside = camera.pixels_of(points)
        return (inside & (depths < REACH * framing.distance)).astype(float)

    lens, gaps = cameras[0], np.linalg.norm(points - framing.target, axis=1)
    if 2 * np.sum(gaps < SUBJECT * framing.distance) > len(points):
        cameras += [_close_up(random.choice(points), framing, lens, random) for _ in cameras]
    views = np.sum([*map(shown_by, cameras)], axis=0)
    for _ in range(MOST_ADDED):
        if len(wanting := points[views < LEAST_VIEWS]) <= LEFT_OUT * len(points):
            break
        target = random.choice(wanting)
        eye = _eye_for(target, framing) + _SCATTER * framing.distance * (
            random.normal(size=2) @ framing.axes()[:2]
        )
        cameras.append(Camera.looking_at(eye, target, framing.up, lens.fx, lens.width, lens.height))
        views += shown_by(cameras[-1])
    return cameras


def _close_up(target: Array, framing: Framing, lens: Camera, random: np.random.Generator) -> Camera:
    """Gaussians crowd where photos came close, so a random one is likely to be on the subject."""
    away = unit(unit(framing.eye - target) + 0.5 * random.normal(size=3))
    eye = target + random.uniform(0.5, 1) * np.linalg.norm(framing.eye - target) * away
    return Camera.looking_at(eye, target, framing.up, lens.fx, lens.width, lens.height)


def _eye_for(target: Array, framing: Framing) -> Array:
    """As high and as far back as the first view is from its target, and on that view's side."""
    level, offset = framing.axes()[:2], framing.eye - framing.target
    towards = level @ (framing.eye - target)
    back = np.linalg.norm(level @ offset) / (np.linalg.norm(towards) + 1e-30) * towards @ level
    eye: Array = target + offset @ framing.up * framing.up + back
    return eye
