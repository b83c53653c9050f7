"""Keeps a field's strides in step with its density: fine where it is dense, none where it is not.

A voxel that is only hazy is sampled at every second, fourth or eighth step, and each such sample
stands for that many.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import max_pool3d

from impasto.core.arrays.rays import out_of_cube
from impasto.core.camera import Camera, spread_indices
from impasto.nerf.config import NerfConfig
from impasto.nerf.field import Field
from impasto.nerf.partition import Region
from impasto.nerf.random import uniforms
from impasto.nerf.space import Space
from impasto.ops.interfaces import Kernels

BLOCKS = 32  # along a side; what a cell holds, and what cameras see, is settled for whole blocks
_MOST_CAMERAS = 200


@dataclass(eq=False)
class Occupancy:
    voxels: Tensor  # int32 [V], those that may ever be sampled
    densities: Tensor  # [V], about the highest that each has shown lately

    @classmethod
    def of(cls, voxels: Tensor, field: Field, config: NerfConfig) -> Occupancy:
        """With every one of `voxels`, a bool [G, G, G], hazy."""
        field.strides.copy_(voxels * config.max_stride)
        listed = voxels.flatten().nonzero()[:, 0].int()
        return cls(listed, torch.zeros(len(listed), device=listed.device))

    def within(self, voxels: Tensor, field: Field) -> Occupancy:
        field.strides.mul_(voxels)
        kept = voxels.flatten()[self.voxels]
        return Occupancy(self.voxels[kept], self.densities[kept])

    def refresh(
        self,
        kernels: Kernels,
        field: Field,
        region: Region,
        space: Space,
        config: NerfConfig,
        turn: int,
        seed: int,
    ) -> None:
        """Measure a part of the voxels, each at a random point."""
        side, strides = len(field.strides), field.strides.view(-1)
        device = strides.device
        sweep, part = divmod(turn, config.refresh_parts)
        first, end = (len(self.voxels) * n // config.refresh_parts for n in (part, part + 1))
        due = strides.index_select(0, self.voxels[first:end]) > 0
        due[sweep % config.empty_parts :: config.empty_parts].fill_(True)
        # A GPU measures the whole part, since to list those that are due would make the host wait.
        listed = due.is_cpu
        places = first + due.nonzero()[:, 0] if listed else torch.arange(first, end, device=device)
        if len(places) == 0:
            return
        voxels = self.voxels.index_select(0, places)
        points = uniforms(seed, turn, "voxels", len(voxels), 3, device=device)
        points.add_(corners(voxels, side)).div_(side)
        fresh = field.densities(kernels, points)
        if len(region.faces):  # beyond its faces, a field is never trained
            fresh *= region.contains(out_of_cube(points, space.shell))
        before = self.densities.index_select(0, places)
        densities = fresh.clamp_(min=config.occupancy_decay * before)
        densities = densities if listed else densities.where(due, before)
        self.densities.index_copy_(0, places, densities)
        # While a young field is faint everywhere, its denser half must stay, or it cannot learn.
        least = self.densities.mean().clamp(max=config.empty_below)
        longest = config.sample_thickness / (space.step * densities.clamp(min=1e-9))
        stride = longest.clamp_(1, config.max_stride).log2_().floor_().exp2_().round_()
        occupied = densities > least if listed else due & (densities > least)
        strides.index_copy_(0, voxels.long(), stride.mul_(occupied).byte())


def corners(voxels: Tensor, side: int) -> Tensor:
    """[V, 3]: x, y and z of each voxel's lowest corner, in voxels. `side` is a power of two."""
    bits = side.bit_length() - 1
    return torch.stack([voxels & side - 1, voxels >> bits & side - 1, voxels >> 2 * bits], dim=1)


def voxels_seen(space: Space, cameras: Sequence[Camera], side: int) -> Tensor:
    """bool [G, G, G]. No photo can say what is anywhere else."""
    points = _corners_of_all(space, BLOCKS)
    seen = torch.zeros(len(points), dtype=torch.bool)
    for index in spread_indices(len(cameras), _MOST_CAMERAS):
        camera, rest = cameras[index], (~seen).nonzero()[:, 0]
        inside = camera.pixels_of(space.to_scene(points[rest].double().numpy()))[2]
        seen[rest] = torch.from_numpy(inside)
    if space.reach is not None:
        seen &= (points.abs() <= torch.tensor(space.reach) + 2 / BLOCKS).all(dim=1)
    return _enlarged(_with_a_corner(seen, BLOCKS), side)


def voxels_of(region: Region, space: Space, side: int) -> Tensor:
    """bool [G, G, G]: all that it touches, and some that are near."""
    return _enlarged(voxels_touching(region, space, BLOCKS), side)


def voxels_touching(region: Region, space: Space, side: int) -> Tensor:
    """bool [side, side, side]"""
    points = _corners_of_all(space, side)
    # A region may be thinner than a voxel, which still has a corner on the inner side of each face.
    voxels = torch.ones((side,) * 3, dtype=torch.bool)
    for face in region.faces:
        voxels &= _with_a_corner(Region(face[None]).contains(points), side)
    return voxels


def _corners_of_all(space: Space, side: int) -> Tensor:
    steps = torch.from_numpy(np.linspace(0, 1, side + 1)).float()
    return out_of_cube(torch.cartesian_prod(steps, steps, steps).flip(1), space.shell)


def _with_a_corner(marked: Tensor, side: int) -> Tensor:
    return max_pool3d(marked.view(1, *(side + 1,) * 3).float(), 2, 1)[0] > 0


def _enlarged(blocks: Tensor, side: int) -> Tensor:
    for axis in range(3):
        blocks = blocks.repeat_interleave(side // BLOCKS, dim=axis)
    return blocks
