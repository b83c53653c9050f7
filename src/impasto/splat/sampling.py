"""Which photo each turn takes, which of its pixels, and over what background."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from impasto.core.camera import Camera
from impasto.core.config import CommonConfig
from impasto.core.protocols import ViewRequest, ViewSource, is_prefetching
from impasto.core.view import Colour, View
from impasto.splat.config import ScheduleConfig

_CORNERS = (0, 0), (1, 1), (0, 1), (1, 0)  # so that four epochs use every pixel once
_AHEAD = 1, 2, 3  # turns, whose views are asked for early


@dataclass(frozen=True)
class Target:
    """The pixels that a render is compared with. They may be shrunk, strided, or only some rows."""

    photo: int  # its index among the training views
    view: View  # with the camera of just these pixels
    whole_camera: Camera  # of the whole photo
    background: Colour
    progress: float
    stride: int = 1
    turn: int = 0  # as `ViewSampler` counts them

    def of_rows(self, top: int, bottom: int) -> "Target":
        whole = (top, bottom) == (0, self.view.camera.height)
        return self if whole else replace(self, view=self.view.of_rows(top, bottom))

    def resample(self, image: Tensor, mode: str = "nearest") -> Tensor:
        """A float image [..., H, W] of the whole undistorted photo, of any size, at these pixels.

        `mode` is `grid_sample`'s.
        """
        own, whole, device = self.view.camera, self.whole_camera, self.view.pixels.device
        x, y = (torch.arange(n, device=device) + 0.5 for n in (own.width, own.height))
        x = ((x - own.cx) * (whole.fx / own.fx) + whole.cx) / whole.width
        y = ((y - own.cy) * (whole.fy / own.fy) + whole.cy) / whole.height
        grid = 2 * torch.stack(torch.meshgrid(x, y, indexing="xy"), dim=2)[None] - 1
        planes = image.to(grid).reshape(1, -1, *image.shape[-2:])
        sampled = grid_sample(planes, grid, mode, "border", align_corners=False)
        return sampled.reshape(*image.shape[:-2], own.height, own.width)


@dataclass(frozen=True)
class ViewSampler:
    """A turn counts the views that the run has taken. Each epoch takes every photo once."""

    config: CommonConfig
    schedule: ScheduleConfig

    def target(self, views: ViewSource, turn: int, progress: float) -> Target:
        photo, downscale = self._request(views, turn, progress)
        view, epoch = views.view(photo, downscale), turn // len(views.cameras)
        if is_prefetching(views):
            views.prefetch([self._request(views, turn + ahead, progress) for ahead in _AHEAD])
        camera = views.cameras[photo]
        sides = camera.width, camera.height
        stride = min(self.schedule.stride(progress, max(sides)), *sides)
        if stride > 1:
            view = view.strided(stride, *_CORNERS[(epoch + photo) % len(_CORNERS)])
        return Target(photo, view, camera, self.background(view, turn), progress, stride, turn)

    def background(self, view: View, turn: int) -> Colour:
        if not self.config.data.is_background_random(view.has_alpha):
            return self.config.data.background
        return tuple(np.random.default_rng([self.config.seed, turn, 1]).random(3).tolist())

    def _request(self, views: ViewSource, turn: int, progress: float) -> ViewRequest:
        epoch, place = divmod(turn, len(views.cameras))
        photo = shuffled(len(views.cameras), self.config.seed, epoch)[place]
        camera = views.cameras[photo]
        return photo, self.schedule.downscale(progress, max(camera.width, camera.height))


@lru_cache(maxsize=2)
def shuffled(count: int, seed: int, epoch: int) -> list[int]:
    order: list[int] = np.random.default_rng([seed, epoch]).permutation(count).tolist()
    return order
