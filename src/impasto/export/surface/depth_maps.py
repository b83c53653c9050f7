"""What each camera sees of any Scene's surface."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Array, Camera, distinct_poses
from impasto.core.protocols import MEDIAN_DEPTH, Render, RenderOptions, Scene
from impasto.core.sampling import sampled
from impasto.core.view import slopes_of
from impasto.run.viewing.layers import surface_depth
from impasto.splat.render.planes import facing, normals_from

REACH = 2.5  # in distances to the subject; what lies further from a camera is backdrop
EMPTY, LEAST_ALPHA = 0.1, 0.7
LEAST_COSINE = 0.04  # between a ray and a normal; below it, mean depth mixes two surfaces
_EDGE = 0.02  # of the depth
_SMOOTHING = 5  # pixels, over which a slope is averaged


class DepthMap(NamedTuple):
    camera: Camera
    # [2, H, W] on the host: 1 / depth, which is linear over a plane, and the cosine between the ray
    # and the normal. Both are NaN where there is no sure surface, and 0 where there is nothing.
    planes: Tensor

    @classmethod
    def of(cls, camera: Camera, render: Render) -> "DepthMap":
        depth = surface_depth(render).cpu()
        nearness = torch.where(
            (render.alpha.cpu() > LEAST_ALPHA) & (depth > 0), 1 / depth, torch.nan
        )
        if MEDIAN_DEPTH not in render.layers:
            nearness = nearness.where(_cosines(nearness, camera, 1) > LEAST_COSINE, torch.nan)
        planes = torch.stack([nearness, _cosines(nearness, camera, _SMOOTHING)])
        return cls(camera, planes.where(render.alpha.cpu() > EMPTY, 0))

    def at(self, places: Tensor) -> tuple[Tensor, Tensor]:
        """Depths and cosines at `projected` places. Nothing is interpolated across an edge."""
        nearest, cosines = sampled(self.planes, places, "nearest")
        smooth = sampled(self.planes[:1], places)[0]
        return 1 / smooth.where((smooth / nearest - 1).abs() < _EDGE, nearest), cosines

    @classmethod
    def rendered(cls, scene: Scene, camera: Camera) -> "DepthMap":
        return cls.of(camera, scene.render(camera, SURFACE))

    def points(self, nearest: float, furthest: float) -> tuple[Array, Tensor]:
        """Of the pixels with depths in that range, and which those are."""
        depth = 1 / self.planes[0]
        within = (depth >= nearest) & (depth < furthest)
        rays = self.camera.rays_through(within.nonzero().flip(1).numpy() + 0.5)
        return self.camera.eye + rays * depth[within].numpy()[:, None], within


SURFACE = RenderOptions(layers=(MEDIAN_DEPTH,))


def chosen_views(cameras: Sequence[Camera], most: int) -> list[Camera]:
    """One at random from each stretch, since a fixed stride would take one face of panoramas."""
    cameras, random = distinct_poses(cameras), np.random.default_rng(0)
    stretches = np.array_split(np.arange(len(cameras)), min(most, len(cameras)))
    return [cameras[random.choice(stretch)] for stretch in stretches]


def surface_colours(render: Render) -> Tensor:
    """[3, H, W], of a render over black."""
    return (render.colour / render.alpha.clamp(min=0.1)).clamp(0, 1).cpu()


def _cosines(nearness: Tensor, camera: Camera, side: int) -> Tensor:
    x, y = slopes_of(camera)
    return facing(normals_from(nearness, camera, side), camera) * (1 + x * x + y * y).rsqrt()
