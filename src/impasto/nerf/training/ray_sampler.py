"""Draws rays at random from all the photos at once, on the device that holds them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.config import DataConfig
from impasto.core.protocols import ViewSource
from impasto.core.system.gpu import GpuInfo
from impasto.core.view import CLIPPED, View
from impasto.core.vignetting import Vignetting, corner_slope, correction
from impasto.nerf.random import uniforms
from impasto.nerf.space import Space
from impasto.ops.setup import Setup

MOST_PIXELS = 100_000_000  # that a CPU holds at once
GPU_SHARE = 1 / 3  # of its free memory, which photos may fill
STEPS_A_POOL = 400  # before other photos are taken, if they do not all fit
PHASES = 64  # a multiple of every stride, so that each of its steps is as likely to be sampled
_BYTES_A_PIXEL = 4


class Batch(NamedTuple):
    rays: Tensor
    targets: Tensor  # [R, 3], over the backgrounds
    backgrounds: Tensor
    photos: Tensor  # [R], among all the views
    radii: Tensor | None = None  # [R], ρ² of core/vignetting.py, while that is being learned
    lenses: Tensor | None = None  # [R], beside those


class RaySampler:
    def __init__(self, space: Space, setup: Setup) -> None:
        self._space, self._setup = space, setup
        self._pool: _Pool | None = None
        self._turn = self._room = 0

    def draw(
        self,
        views: ViewSource,
        step: int,
        count: int,
        log_gains: Tensor | None = None,
        vignetting: Vignetting | None = None,
    ) -> Batch:
        """One from each of `count` equal shares of the pixels that no mask hides. So rays from one
        photo, which cross the same voxels, come together."""
        setup, pool = self._setup, self._held(views, step // STEPS_A_POOL)
        noise = uniforms(setup.config.seed, step, "rays", 5, count, device=setup.device)
        shares = torch.arange(count, dtype=torch.float64, device=setup.device)
        places = pool.places_of(shares.add_(noise[0]).mul_(pool.usable / count).long())
        photos = torch.searchsorted(pool.ends, places, right=True)
        starts, widths = pool.extents.index_select(0, photos).unbind(1)
        within = places - starts
        y = within.div(widths, rounding_mode="trunc")
        x = within.addcmul_(y, widths, value=-1)
        # From here each quantity is a row, since a CPU is slow along rows of three.
        eyes, along, down, centres, behind, varied = pool.settings.index_select(1, photos).split(3)
        directions = centres.addcmul_(along, x.float()).addcmul_(down, y.float())
        behind.addcmul_(varied, noise[2:])
        colours = pool.colours.index_select(0, places).view(torch.uint8).view(-1, 4).T
        colours = colours.to(torch.float32, memory_format=torch.contiguous_format).mul_(1 / 255)
        radii = lenses = factors = None
        if vignetting is not None:
            centre, scale = pool.optics.index_select(1, photos).split(2)
            radii = torch.stack([x, y]).sub(centre).mul_(scale).square_().sum(dim=0)
            lenses = pool.lens_numbers(vignetting).index_select(0, photos)
            factors = correction(vignetting.strengths[0], radii)
            for lens, strength in enumerate(vignetting.strengths[1:], 1):
                factors = torch.where(lenses == lens, correction(strength, radii), factors)
        photos = pool.photos.index_select(0, photos)
        if log_gains is not None:  # a field's colours end at 1, and a clipped highlight stays there
            exposed = colours[:3] / log_gains.exp().index_select(1, photos)
            if factors is not None:
                exposed *= factors
            colours[:3] = torch.where(
                colours[:3] < CLIPPED / 255, exposed.clamp_(max=1), colours[:3]
            )
        targets = behind.lerp(colours[:3], colours[3])
        rays = self._space.rays(eyes.T, directions.T.contiguous(), PHASES * noise[1])
        return Batch(rays, targets.T, behind.T, photos, radii, lenses)

    def _held(self, views: ViewSource, turn: int) -> "_Pool":
        if self._pool is not None and self._pool.views is not views:  # its masks have changed
            self._pool = None
        if self._pool is None or (turn != self._turn and len(self._pool.ends) < len(views.cameras)):
            self._room = self._room or _room_for_pixels(self._setup)
            sizes = np.array([camera.width * camera.height for camera in views.cameras])
            random = np.random.default_rng([self._setup.config.seed, turn, 5])
            order = random.permutation(len(sizes))
            fitting = max(1, int((sizes[order].cumsum() <= self._room).sum()))
            self._pool = None  # two would not fit
            self._pool = _Pool(views, sorted(order[:fitting].tolist()), self._space, self._setup)
            self._turn = turn
        return self._pool


class _Pool:
    """Some photos, with all their pixels in one row."""

    def __init__(self, views: ViewSource, photos: list[int], space: Space, setup: Setup) -> None:
        cameras, device = [views.cameras[photo] for photo in photos], setup.device
        self.views, self.photos = views, torch.tensor(photos).to(device)
        widths, heights = torch.tensor([(camera.width, camera.height) for camera in cameras]).T
        ends = (widths * heights).cumsum(dim=0)
        starts = ends - widths * heights
        self.ends, self.extents = ends.to(device), torch.stack([starts, widths], dim=1).to(device)
        self.colours = torch.full((int(ends[-1]),), -1, dtype=torch.int32, device=device)  # RGBA
        channels = self.colours.view(torch.uint8).view(-1, 4)
        settings, edges = [], []
        for photo, start, end in zip(photos, starts.tolist(), ends.tolist(), strict=True):
            view = views.view(photo)
            for channel, plane in enumerate(view.pixels.flatten(1).to(device)):
                channels[start:end, channel].copy_(plane)
            settings.append(_settings_of(view, space, setup.config.data))
            edges.append(start + _usable_runs(view))
        self.settings = torch.stack(settings, dim=1).to(device)
        self.optics = torch.tensor([*map(_optics_of, cameras)]).T.float().contiguous().to(device)
        self._cameras, self._lenses = cameras, torch.empty(0)

        runs = torch.cat(edges)
        if len(runs) == 0:  # a step needs something to draw
            runs = torch.tensor([[0, 1]])
        counted = runs.diff()[:, 0].cumsum(dim=0)
        self.usable = int(counted[-1])
        self._counted, self._hidden = counted.to(device), (runs[:, 1] - counted).to(device)

    def lens_numbers(self, vignetting: Vignetting) -> Tensor:
        """[photos]. A run's lenses never change."""
        if len(self._lenses) == 0:
            numbers = torch.tensor([*map(vignetting.lens, self._cameras)])
            self._lenses = numbers.to(self.photos, non_blocking=True)
        return self._lenses

    def places_of(self, ranks: Tensor) -> Tensor:
        """Of pixels that are counted among the usable ones alone."""
        if self.usable == len(self.colours):
            return ranks
        runs = torch.searchsorted(self._counted, ranks, right=True)
        return ranks + self._hidden.index_select(0, runs)


def _settings_of(view: View, space: Space, data: DataConfig) -> Tensor:
    """Six triples: the eye, a direction's change along and down the photo, the first pixel's
    direction, the least background, and how much noise adds to that."""
    eye, along, down, corner = space.viewpoint(view.camera)
    varies = data.is_background_random(view.has_alpha)
    backgrounds = [(0, 0, 0), (1, 1, 1)] if varies else [data.background, (0, 0, 0)]
    triples = np.concatenate([eye, along, down, corner + (along + down) / 2, *backgrounds])
    return torch.from_numpy(triples).float()


def _optics_of(camera: Camera) -> tuple[float, float, float, float]:
    """The pixel on the axis, and the change in ρ for a pixel across and down."""
    corner = corner_slope(camera) ** 0.5
    return camera.cx - 0.5, camera.cy - 0.5, 1 / (camera.fx * corner), 1 / (camera.fy * corner)


def _usable_runs(view: View) -> Tensor:
    """[N, 2]: the start and end of each run of pixels that the mask leaves."""
    if view.mask is None:
        return torch.tensor([[0, view.pixels[0].numel()]])
    padded = torch.nn.functional.pad(view.mask.flatten().cpu(), (1, 1))
    return padded.diff().nonzero().view(-1, 2)


def _room_for_pixels(setup: Setup) -> int:
    """The least of any rank's, since all must draw the same rays."""
    if setup.device.type == "cpu":
        return MOST_PIXELS
    return max(1, int(GPU_SHARE * GpuInfo.of(setup.device, setup.group).memory) // _BYTES_A_PIXEL)
