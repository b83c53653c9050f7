"""New Gaussians for what a photo shows and the scene lacks at that moment.

Splitting only spreads from what is there, so it never finds a thing that appears, or that has
moved by more than its own width.
"""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from impasto.core.camera import Camera
from impasto.core.gaussians import SH_CONSTANT, MovingGaussians, take_rows
from impasto.core.protocols import Render, RenderOptions, ViewSource, view_within
from impasto.core.random import random_key, uniform
from impasto.core.sampling import pixels_of, sent
from impasto.core.view import Colour, View, slopes_of
from impasto.splat.dynamic.flow import Flows
from impasto.splat.dynamic.scene import RotorScene
from impasto.splat.dynamic.timeline import Timeline
from impasto.splat.seeding import stereo

LEAST_ERROR = 0.07  # of a pixel's colour, on average over its channels
MOST_A_PHOTO = 120
WORST_MISMATCH = 25.0  # of 255, on average over the other photos; less than not being seen costs
DEPTH_RANGE = (0.25, 2.0)  # of the typical depth
IN_FRONT, NEAREST = 0.97, 0.8  # of the surface's depth and, from a tripod, of the typical one
OPACITY, WIDTH = 0.3, 1.0  # the width is in pixels of the small photos


class Spawner:
    def __init__(
        self, views: ViewSource, depth: float, background: Colour, flows: Flows | None
    ) -> None:
        self._flows = flows
        self._views, self._depth, self._background = views, depth, background
        self._eyes = np.array([camera.eye for camera in views.cameras])
        self._times = np.array([camera.time for camera in views.cameras])

    def missing_from(
        self, scene: RotorScene, photos: Sequence[int], life: float, seed: int, step: int
    ) -> MovingGaussians:
        """On the scene's device. Every rank finds the same."""
        keys = [random_key(seed, step, f"births {photo}") for photo in photos]
        found = [self._tried(scene, photo, key) for photo, key in zip(photos, keys, strict=True)]
        means, widths, colours, agreed = map(torch.cat, zip(*found, strict=True))
        pairs = zip(photos, found, strict=True)
        velocities = [
            self._velocities(photo, own[0][:, :3], scene.timeline) for photo, own in pairs
        ]
        log_scales = pad(widths.log()[:, None].expand(-1, 3), (0, 1), value=math.log(life))
        sh = means.new_zeros(len(means), *scene.model.sh.shape[1:])
        sh[:, 0] = (colours / 255 - 0.5) / SH_CONSTANT
        rotors = _rotors_for(torch.cat(velocities))
        logits = torch.full_like(widths, math.log(OPACITY / (1 - OPACITY)))
        every = MovingGaussians(means, log_scales, rotors, logits, sh)
        return take_rows(every, agreed.nonzero()[:, 0])

    def _velocities(self, photo: int, points: Tensor, timeline: Timeline) -> Tensor:
        """Across the line of sight, so that the points follow the photo's flow if it has one."""
        if self._flows is None or (flow := self._flows.of(photo)) is None:
            return torch.zeros_like(points)
        errors, _, scales = flow.errors(points, points)
        gap = timeline.between(flow.camera, flow.partner)
        return flow.in_the_world(errors / (-gap * scales[:, None])).nan_to_num_(0, 0, 0)

    def _tried(
        self, scene: RotorScene, photo: int, key: int
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For some pixels: a point in space and time, its width and colour, and whether the pixel
        is wrong and other photos agree with it there."""
        view = self._small(photo)
        camera = view.camera
        image = (render := scene.render(camera, RenderOptions(self._background))).colour
        wrong = (image - view.over(self._background)).abs().mean(dim=0) > LEAST_ERROR
        wrong = (wrong & view.opaque()).flatten()
        chances = uniform(key, torch.arange(len(wrong), device=wrong.device), 1)[:, 0]
        pixels = (chances * wrong).topk(min(MOST_A_PHOTO, len(wrong))).indices
        colours = _levels(view)[:3].flatten(1)[:, pixels].T

        # Each pixel tries one depth between each two bounds.
        bounds = sent(self._depth * np.geomspace(*DEPTH_RANGE, 2 * stereo.DEPTHS + 1), image)
        draws = uniform(key, pixels, 1 + len(bounds))[:, 1:]
        depths = bounds[:-1] + bounds.diff() * draws[:, :1]
        if not (others := self._neighbours(photo, camera)):
            depths = self._in_front(render, pixels)[:, None].expand_as(depths)
        x, y = slopes_of(camera, image.device)
        slopes = torch.stack([x[pixels % camera.width], y[pixels // camera.width, 0]], dim=1)
        rays = pad(slopes, (0, 1), value=1) @ sent(camera.rotation, image)
        points = sent(camera.eye, image) + rays[:, None] * depths[..., None]
        ties = draws[:, 1:]  # less than one level of colour
        costs = sum((_mismatch(self._small(other), points, colours) for other in others), ties)
        least, best = costs.min(dim=1, keepdim=True)

        means = points.take_along_dim(best[..., None], dim=1)[:, 0]
        return (
            pad(means, (0, 1), value=scene.timeline.length_at(camera.time)),
            WIDTH * depths.gather(1, best)[:, 0] / camera.fx,
            colours,
            wrong[pixels] & (least[:, 0] < max(1, WORST_MISMATCH * len(others))),
        )

    def _in_front(self, render: Render, pixels: Tensor) -> Tensor:
        """Depths that keep a thing in one piece, where no other photo can measure them."""
        covered = render.alpha.flatten()[pixels] > 0.5
        surface = render.depth.flatten()[pixels].where(covered, self._depth)
        travels = np.ptp(self._eyes, axis=0).max() > 1e-6 * self._depth
        nearest = DEPTH_RANGE[0] if travels else NEAREST
        return (IN_FRONT * surface).clamp_(min=nearest * self._depth)

    def _small(self, photo: int) -> View:
        return view_within(self._views, photo, stereo.SIDE)

    def _neighbours(self, photo: int, camera: Camera) -> list[int]:
        """The nearest in time, and then in space, of those that stand far enough away.

        One video has none: its frames would agree on a false depth for anything that moves.
        """
        is_video = self._flows is not None and self._flows.are_usual
        if is_video and len(np.unique(self._times)) == len(self._times):
            return []
        distances = np.linalg.norm(self._eyes - self._eyes[photo], axis=1)
        order = np.lexsort([distances, np.abs(self._times - camera.time)])
        others: list[int] = order[distances[order] > stereo.LEAST_BASELINE * self._depth].tolist()
        return others[: stereo.NEIGHBOURS]


def _rotors_for(velocities: Tensor) -> Tensor:
    """Each turns the axis of time towards its velocity, by the angle whose tangent is the speed."""
    secants = (1 + velocities.square().sum(dim=1, keepdim=True)).sqrt()
    rotors = pad(torch.cat([pad(1 + secants, (0, 3)), velocities], dim=1), (0, 1))
    unit: Tensor = rotors / rotors.norm(dim=1, keepdim=True)
    return unit


def _levels(view: View) -> Tensor:
    return view.exposed().mul_(255).round_()


def _mismatch(view: View, points: Tensor, colours: Tensor) -> Tensor:
    """[P, D]: how far what the photo shows at the points [P, D, 3] is from the colours [P, 3]."""
    camera, (places, depths) = view.camera, pixels_of(points, view.camera)
    x, y = places.unbind(2)
    inside = (depths > 0) & (x >= 0) & (x < camera.width) & (y >= 0) & (y < camera.height)
    seen = _levels(view)[:3, y.where(inside, 0).long(), x.where(inside, 0).long()]
    mismatch = (seen - colours.T[..., None]).abs().mean(dim=0)
    return mismatch.clamp(max=stereo.WORST_MISMATCH).where(inside, stereo.WORST_MISMATCH / 2)
