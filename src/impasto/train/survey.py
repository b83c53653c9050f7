"""How a capture's cameras stand to its subject, which says how best to look at it."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from impasto.core.camera import Array, Camera, meeting_point, spread_indices
from impasto.core.framing import Framing, unit
from impasto.core.protocols import RenderOptions, Scene

ONE_WAY = 0.9  # length of the mean of the cameras' directions; about 25° around it
STEEP = 0.8  # sine of the angle below the horizon
AERIAL_ELEVATION = 50  # degrees
_SAMPLED_CAMERAS, _SAMPLED_SIDE = 12, 48


class Layout(Enum):
    AROUND = auto()  # a subject, for all or part of a turn
    FACING = auto()  # one way
    ABOVE = auto()  # the ground, looking down
    ROAMING = auto()  # through the scene, or looking outwards


@dataclass(frozen=True)
class Survey:
    layout: Layout
    framing: Framing


def survey(cameras: Sequence[Camera], scene: Scene) -> Survey:
    eyes = np.array([camera.eye for camera in cameras])
    forwards, up = np.array([camera.rotation[2] for camera in cameras]), scene.up
    heading, focus = forwards.mean(axis=0), meeting_point(cameras)
    if heading @ up < -STEEP:
        ground = _looked_at(cameras, scene)
        centre = np.median(ground, axis=0)
        height = float(np.median((eyes - centre) @ up))
        radius = max(float(np.median(np.linalg.norm(ground - centre, axis=1))), abs(height) / 2)
        return Survey(Layout.ABOVE, Framing.of_ball(centre, radius, up, AERIAL_ELEVATION))
    if np.linalg.norm(heading) > ONE_WAY:
        middle = eyes[np.linalg.norm(eyes - eyes.mean(axis=0), axis=1).argmin()]
        sampled = eyes[spread_indices(len(eyes), _SAMPLED_CAMERAS)]
        depth = np.median((_looked_at(cameras, scene) - sampled) @ unit(heading))
        layout = Layout.FACING if np.ptp(eyes @ unit(heading)) < depth else Layout.ROAMING
        return _checked(layout, Framing(middle, middle + depth * unit(heading), up), scene)
    if focus is not None:
        distances = np.linalg.norm(focus - eyes, axis=1).clip(1e-30)
        aim = ((focus - eyes) * forwards).sum(axis=1) / distances
        if np.median(aim) > ONE_WAY:
            # One that is well aimed, a little further off than most, and from the usual side.
            oddness = 10 * (1 - aim) + np.abs(np.log(distances / np.quantile(distances, 0.75)))
            oddness += np.abs(forwards @ up - np.median(forwards @ up)) - forwards @ heading
            return _checked(Layout.AROUND, Framing(eyes[oddness.argmin()], focus, up), scene)
    first = Framing(eyes[0], _looked_at(cameras[:1], scene)[0], up)
    return _checked(Layout.ROAMING, first, scene)


def framing_from_outside(scene: Scene, up: Array) -> Framing:
    """Most of a captured scene's bounds are backdrop, so its Gaussians' core is a better guide."""
    gaussians = scene.gaussians()
    if gaussians is None or len(gaussians.means) == 0:
        low, high = scene.bounds()
        return Framing.of_ball((low + high) / 2, float(np.linalg.norm(high - low)) / 2, up)
    means = gaussians.means[:: 1 + len(gaussians.means) // 100_000].double().numpy(force=True)
    centre = np.median(means, axis=0)
    reach = np.linalg.norm(means - centre, axis=1)
    radius = min(1.8 * np.median(reach), reach.max()) + float(gaussians.log_scales.median().exp())
    return Framing.of_ball(centre, float(radius), up)


def _checked(layout: Layout, framing: Framing, scene: Scene) -> Survey:
    return Survey(layout, framing if framing.is_sound else framing_from_outside(scene, scene.up))


def _looked_at(cameras: Sequence[Camera], scene: Scene) -> Array:
    """For some of the cameras, the point on the axis at the usual depth of the picture's middle."""
    points = []
    for index in spread_indices(len(cameras), _SAMPLED_CAMERAS):
        camera = cameras[index].resized(_SAMPLED_SIDE, _SAMPLED_SIDE)
        middle = slice(_SAMPLED_SIDE // 4, -_SAMPLED_SIDE // 4)
        depths = scene.render(camera, RenderOptions()).depth[middle, middle].numpy(force=True)
        fallback = (
            np.linalg.norm(scene.bounds().mean(axis=0) - camera.eye) if not depths.any() else 0
        )
        points.append(camera.eye + (fallback or np.median(depths[depths > 0])) * camera.rotation[2])
    return np.array(points)
