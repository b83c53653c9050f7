"""Holds depth to where neighbouring photos agree, as PGSR's multi-view photometric loss does."""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, grid_sample

from impasto.core.camera import Array, Camera
from impasto.core.config import Count
from impasto.core.files.schema import NonNegative
from impasto.core.protocols import MEDIAN_DEPTH, Render
from impasto.core.view import View, slopes_of
from impasto.splat.losses.surface import SurfaceLoss
from impasto.splat.sampling import Target

BEST_ANGLE, ANGLE_SPREAD = np.radians(15), 0.6  # between two views of a point; of its logarithm
NOISE = 0.01  # of a grey level from 0 to 1; a patch with less contrast says little
LEAST_NCC = 0.3  # below it, a patch is taken to be hidden from the neighbour, or to have changed
_KEPT_PIXELS = 100_000_000  # of neighbours' photos, at a byte each
_POINTS, _CANDIDATES = 200, 200


class PatchLoss(SurfaceLoss):
    """The mean of 1 − NCC between patches of the photo, and of a neighbour that the median depth
    warps onto it. Exposure changes nothing, and colours that vary with direction cannot help."""

    name = "patch"

    weight: NonNegative = 3.0
    side: Count = 3
    """The side of a patch, in the pixels that a step takes."""

    neighbours: Count = 4
    """How many photos may serve as the neighbour. A step takes one."""

    def setup(self) -> None:
        views, first = self.context.views, self.context.views.cameras[0]
        self._neighbours_of = cache(self._ranked)
        self._grey = lru_cache(1 + _KEPT_PIXELS // (first.width * first.height))(
            lambda photo: _stored(views.view(photo))
        )

    def forward(self, render: Render, target: Target) -> Tensor:
        context, depth = self.context, render.layers[MEDIAN_DEPTH]
        if not (others := self._neighbours_of(target.photo)) or min(depth.shape) < 2 * self.side:
            return depth.new_zeros(())
        random = np.random.default_rng([target.photo, target.turn])
        other, (top, left) = int(random.choice(others)), random.integers(self.side, size=2)
        places, shown = _warp(
            depth,
            context.corrected(target.photo, target.view.camera),
            context.corrected(other, context.views.cameras[other]),
        )
        photo = self._grey(other).to(depth.device, non_blocking=True)[None] / 255
        if photo.shape[1] > 1:
            shown &= (
                grid_sample(photo[:, 1:], places[None].detach(), "nearest", "border", False)[0, 0]
                > 0
            )
        if target.view.mask is not None:
            shown &= target.view.mask
        theirs = (
            grid_sample(photo[:, :1], places[None], "bilinear", "border", False)[0, 0, top:, left:]
            - 0.5
        )
        ours = _grey(target.view)[top:, left:] - 0.5

        def mean(plane: Tensor) -> Tensor:
            return avg_pool2d(plane[None], self.side)

        a, b = mean(ours), mean(theirs)
        variances = (mean(ours**2) - a**2 + NOISE**2) * (mean(theirs**2) - b**2 + NOISE**2)
        ncc = (mean(ours * theirs) - a * b) * variances.rsqrt()
        trust = ((ncc.detach() - LEAST_NCC) / (1 - LEAST_NCC)).clamp(min=0)
        return ((1 - ncc) * trust * (mean(shown[top:, left:].float()) > 0.999)).mean()

    def _ranked(self, photo: int) -> list[int]:
        cameras, seeds = self.context.views.cameras, self.context.views.seed_points()
        own, points = cameras[photo], np.zeros((0, 3)) if seeds is None else seeds.positions
        points = points[:: 1 + len(points) // 20_000]
        points = points[own.pixels_of(points)[2]]
        if len(points) < _POINTS / 10:
            points = own.eye + self.context.depth * own.rays_through(own.pixel_centres()[::97])
        return neighbours_of(own, cameras, points[:: 1 + len(points) // _POINTS])[: self.neighbours]


def neighbours_of(own: Camera, cameras: Sequence[Camera], points: Array) -> list[int]:
    """Best first: those that show most of its `points`, from about the best angle."""

    def sights(camera: Camera) -> Array:
        offsets: Array = points - camera.eye
        offsets /= np.linalg.norm(offsets, axis=1, keepdims=True).clip(1e-300)
        return offsets

    ours, scores = sights(own), {}
    # Nearness in baseline to the best one picks out candidates from a large capture.
    wanted = BEST_ANGLE * np.median(np.linalg.norm(points - own.eye, axis=1))
    baselines = np.linalg.norm([camera.eye - own.eye for camera in cameras], axis=1)
    for index in np.abs(baselines - wanted).argsort(kind="stable")[:_CANDIDATES].tolist():
        angles = np.arccos((sights(cameras[index]) * ours).sum(axis=1).clip(-1, 1)).clip(1e-9)
        worth = np.exp(-0.5 * (np.log(angles / BEST_ANGLE) / ANGLE_SPREAD) ** 2)
        scores[index] = float((worth * cameras[index].pixels_of(points)[2]).mean())
    return sorted((i for i in scores if scores[i] > 1e-4), key=lambda i: -scores[i])


def _grey(view: View) -> Tensor:
    return view.over((0.0, 0.0, 0.0)).mean(dim=0)


def _stored(view: View) -> Tensor:
    """uint8: its grey levels, and then its mask if it has one."""
    planes = [_grey(view).mul_(255).round_(), *([] if view.mask is None else [view.mask])]
    return torch.stack([plane.byte() for plane in planes])


def _warp(depth: Tensor, own: Camera, other: Camera) -> tuple[Tensor, Tensor]:
    """Where each pixel lies in the other's picture, [H, W, 2] from −1 to 1; and whether it does."""
    turn = other.normalised_intrinsics @ other.rotation
    (x, y), nearness = slopes_of(own, depth.device), 1 / depth.where(depth > 0, torch.inf)
    rows, shifts = (turn @ own.rotation.T).tolist(), (turn @ (own.eye - other.eye)).tolist()
    u, v, w = (
        torch.add(a * x + (b * y + c), nearness, alpha=shift)
        for (a, b, c), shift in zip(rows, shifts, strict=True)
    )
    shown = (depth > 0) & (u.abs() < w) & (v.abs() < w)
    shrink = 1 / w.clamp(min=1e-3)
    return torch.stack([u * shrink, v * shrink], dim=2), shown
