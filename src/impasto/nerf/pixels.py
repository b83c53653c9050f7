"""Draws rays at random from all the photos at once."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from impasto.core.protocols import ViewSource
from impasto.core.random import random_key
from impasto.core.view import Colour, View
from impasto.nerf.space import Space

MOST_PIXELS = 100_000_000  # that are held at once, at five bytes each
STEPS_A_POOL = 400  # before other photos are taken, if they do not all fit
PHASES = 64  # a multiple of every stride, so that each of its steps is as likely to be sampled


class Batch(NamedTuple):
    rays: Tensor
    targets: Tensor  # [R, 3], over the backgrounds
    backgrounds: Tensor


class Pixels:
    def __init__(self, space: Space, seed: int, empty: Colour | None, device: torch.device) -> None:
        """`empty` is the colour that means emptiness in a photo with no alpha, if any does."""
        self._space, self._seed, self._empty, self._device = space, seed, empty, device
        self._photos: list[int] = []
        self._pool = 0

    def draw(self, views: ViewSource, step: int, count: int) -> Batch:
        """Those that fall on a mask are left out, unless all do. The work is the host's."""
        self._hold(views, step // STEPS_A_POOL)
        generator = torch.Generator().manual_seed(random_key(self._seed, step, "rays"))
        # In order, so that rays from one photo, which cross the same voxels, come together.
        places = torch.randint(len(self._pixels), (count,), generator=generator).numpy()
        places.sort()
        if self._usable is not None:
            usable = places[self._usable[places]]
            places = usable if len(usable) else self._usable.argmax(0, keepdims=True)
        photos = np.searchsorted(self._starts, places, side="right") - 1
        y, x = np.divmod(places - self._starts[photos], self._widths[photos])
        eyes, along, down, corners = self._viewpoints.take(photos, axis=1)
        x, y = (np.add(n, 0.5, dtype=np.float32)[:, None] for n in (x, y))
        colours = self._pixels[places].view(np.uint8).reshape(-1, 4) * np.float32(1 / 255)
        chance = torch.rand(len(places), 4, generator=generator).numpy()
        # A changing background leaves no way to fake emptiness with haze, or paint with holes.
        behind = chance[:, :3]
        if self._empty is not None:
            behind[~self._have_alpha[photos]] = self._empty
        targets = behind + colours[:, 3:] * (colours[:, :3] - behind)
        columns = [eyes, x * along + y * down + corners, PHASES * chance[:, 3:], targets, behind]
        sent = torch.from_numpy(np.hstack(columns)).to(self._device, non_blocking=True)
        origins, directions, phases, over, backgrounds = sent.split_with_sizes([3, 3, 1, 3, 3], 1)
        return Batch(self._space.rays(origins, directions, phases[:, 0]), over, backgrounds)

    def _hold(self, views: ViewSource, pool: int) -> None:
        if self._photos and (pool == self._pool or len(self._photos) == len(views.cameras)):
            return
        sizes = np.array([camera.width * camera.height for camera in views.cameras])
        order = np.random.default_rng([self._seed, pool, 5]).permutation(len(sizes))
        fitting = max(1, int((sizes[order].cumsum() <= MOST_PIXELS).sum()))
        self._pool, self._photos = pool, sorted(order[:fitting].tolist())
        cameras = [views.cameras[photo] for photo in self._photos]
        self._starts = np.append(0, sizes[self._photos].cumsum())
        self._widths = np.array([camera.width for camera in cameras])
        self._viewpoints = np.stack([self._space.viewpoint(c) for c in cameras], 1, dtype="f4")
        self._pixels = np.full(self._starts[-1], 0xFFFFFFFF, np.uint32)
        self._usable: np.ndarray | None = None
        self._have_alpha = np.array(
            [self._keep(views.view(p), n) for n, p in enumerate(self._photos)]
        )

    def _keep(self, view: View, place: int) -> bool:
        own = slice(*self._starts[place : place + 2])
        for channel, plane in enumerate(view.pixels.flatten(1).numpy(force=True)):
            self._pixels[own].view(np.uint8)[channel::4] = plane
        if view.mask is not None:
            if self._usable is None:
                self._usable = np.ones(len(self._pixels), bool)
            self._usable[own] = view.mask.flatten().numpy(force=True)
        return view.has_alpha
