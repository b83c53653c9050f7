"""How a capture's cameras stand to its subject, which says how best to look at it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
import torch

from impasto.core.camera import Array, Camera, meeting_point, spread_indices
from impasto.core.framing import FieldOfView, Framing, unit
from impasto.core.protocols import Render, RenderOptions, Scene

ONE_WAY = 0.9  # length of the mean of the cameras' directions; about 25° around it
STEEP = 0.8  # sine of the angle below the horizon
ONE_SPOT = 0.25  # of their distance; cameras that look at points this close look at one thing
BARE_EDGES = 0.15  # the alpha at the edges of pictures, over that of the whole of them
_SAMPLED_CAMERAS, _SAMPLED_SIDE = 12, 48


class Layout(Enum):
    AROUND = auto()  # a subject, for all or part of a turn
    FACING = auto()  # one way
    ABOVE = auto()  # the ground, looking down
    ROAMING = auto()  # through the scene, or looking outwards


@dataclass(frozen=True)
class LayoutAnalysis:
    layout: Layout
    framing: Framing
    field_of_view: FieldOfView


def analyse_layout(cameras: Sequence[Camera], scene: Scene) -> LayoutAnalysis:
    """The first view is from where one of the cameras stood, and the way that it looked."""
    layout, first, depth = _layout(cameras, scene)
    framing = Framing.along(cameras[first], depth, scene.up)
    if not framing.is_sound:
        framing = framing_from_outside(scene, scene.up)
    angles = replace(FieldOfView.within(cameras), contain=stands_alone(scene, cameras))
    return LayoutAnalysis(layout, framing, angles)


def _layout(cameras: Sequence[Camera], scene: Scene) -> tuple[Layout, int, float]:
    """With the camera to look from first, and the depth of the subject in its picture."""
    eyes = np.array([camera.eye for camera in cameras])
    forwards, up = np.array([camera.rotation[2] for camera in cameras]), scene.up
    heading, focus = forwards.mean(axis=0), meeting_point(cameras)
    middle = int(np.linalg.norm(eyes - eyes.mean(axis=0), axis=1).argmin())
    sampled = eyes[spread_indices(len(eyes), _SAMPLED_CAMERAS)]
    if heading @ up < -STEEP:
        ground = _looked_at(cameras, scene)
        depth = float(np.median(np.linalg.norm(ground - sampled, axis=1)))
        if focus is None or np.median(np.linalg.norm(ground - focus, axis=1)) > ONE_SPOT * depth:
            return Layout.ABOVE, middle, depth
    elif np.linalg.norm(heading) > ONE_WAY:
        depth = float(np.median((_looked_at(cameras, scene) - sampled) @ unit(heading)))
        facing = np.ptp(eyes @ unit(heading)) < depth
        return Layout.FACING if facing else Layout.ROAMING, middle, depth
    if focus is not None:
        distances = np.linalg.norm(focus - eyes, axis=1).clip(1e-30)
        depths = ((focus - eyes) * forwards).sum(axis=1)
        aim = depths / distances
        if np.median(aim) > ONE_WAY:
            # One that is well aimed, a little further off than most, and from the usual side.
            oddness = 10 * (1 - aim) + np.abs(np.log(distances / np.quantile(distances, 0.75)))
            oddness += np.abs(forwards @ up - np.median(forwards @ up)) - forwards @ heading
            return Layout.AROUND, int(oddness.argmin()), float(depths[oddness.argmin()])
    return Layout.ROAMING, 0, float(np.linalg.norm(_looked_at(cameras[:1], scene)[0] - eyes[0]))


def small_renders(scene: Scene, cameras: Sequence[Camera]) -> Iterator[tuple[Camera, Render]]:
    """Small renders from some of the cameras, each with the small camera that it is from."""
    for index in spread_indices(len(cameras), _SAMPLED_CAMERAS):
        camera = cameras[index].resized(_SAMPLED_SIDE, _SAMPLED_SIDE)
        yield camera, scene.render(camera, RenderOptions())


def stands_alone(scene: Scene, cameras: Sequence[Camera]) -> bool:
    """Whether it ends inside their pictures, so that a wider one adds only background."""
    alphas = torch.stack([render.alpha for _, render in small_renders(scene, cameras)]).cpu()
    edges = torch.cat([alphas[:, [0, -1]].flatten(), alphas[:, :, [0, -1]].flatten()])
    return bool(edges.mean() < BARE_EDGES * alphas.mean())


def framing_from_outside(scene: Scene, up: Array) -> Framing:
    """Most of a captured scene's bounds are backdrop, so its Gaussians' core is a better guide."""
    gaussians = scene.gaussians()
    if gaussians is None or len(gaussians.means) == 0:
        low, high = scene.bounds()
        return Framing.of_ball((low + high) / 2, float(np.linalg.norm(high - low)) / 2, up)
    means = gaussians.means[:: 1 + len(gaussians.means) // 100_000].double().numpy(force=True)
    centre, radius = core_of(means)
    return Framing.of_ball(centre, radius + float(gaussians.log_scales.median().exp()), up)


def core_of(points: Array) -> tuple[Array, float]:
    """The centre and radius of a ball that holds all but outlying points."""
    centre = np.median(points, axis=0)
    reach = np.linalg.norm(points - centre, axis=1)
    return centre, float(min(1.8 * np.median(reach), reach.max()))


def middle_depth(scene: Scene, camera: Camera) -> float:
    """The usual depth of the middle of its picture, or zero if that is empty or sky."""
    _, render = next(small_renders(scene, [camera]))
    middle = slice(_SAMPLED_SIDE // 4, -_SAMPLED_SIDE // 4)
    depths = render.depth[middle, middle].numpy(force=True)
    depths, whole = depths[depths > 0], render.depth.numpy(force=True)
    if len(depths) and depths.max() > 8 * whole[whole > 0].min():  # only then are bounds worth it
        depths = depths[
            depths <= 2 * np.linalg.norm(np.abs(scene.bounds() - camera.eye).max(axis=0))
        ]
    return float(np.median(depths)) if len(depths) else 0.0


def _looked_at(cameras: Sequence[Camera], scene: Scene) -> Array:
    """For some of the cameras, the point on the axis at the usual depth of the picture's middle."""
    points = []
    for camera in (cameras[index] for index in spread_indices(len(cameras), _SAMPLED_CAMERAS)):
        depth = middle_depth(scene, camera) or np.linalg.norm(
            scene.bounds().mean(axis=0) - camera.eye
        )
        points.append(camera.eye + depth * camera.rotation[2])
    return np.array(points)
