"""Radiance fields as a Scene."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from impasto.core.arrays.rays import (
    BEGIN,
    DIRECTION,
    DISTANCE,
    END,
    LIGHT,
    TRANSMITTANCE,
    WEIGHT,
    clear_segments,
    knees_of,
    unwarped,
)
from impasto.core.arrays.splats import mean_depth
from impasto.core.camera import Array, Camera
from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.errors import ImpastoError
from impasto.core.protocols import Control, Render, RenderOptions
from impasto.core.trim import Trim
from impasto.nerf.compositing import RayTrace
from impasto.nerf.field import Architecture, Field
from impasto.nerf.partition import Partition, Region
from impasto.nerf.space import MIDDLE_PHASE, Space
from impasto.nerf.tracing import Trace, Tracer
from impasto.ops.interfaces import Kernels

LEAST_LIGHT = 2e-3  # half a level of an 8-bit picture
RAYS_ON_A_CPU, RAYS_ON_A_GPU = 1 << 14, 1 << 19  # at once


@dataclass(frozen=True, eq=False)
class FieldModel:
    space: Space
    architecture: Architecture
    partition: Partition
    fields: Mapping[int, Field]  # by cell; in a group, only this rank's


@dataclass(frozen=True, eq=False)
class FieldScene:
    model: FieldModel
    kernels: Kernels
    device: torch.device
    up: Array
    group: Group = SINGLE_PROCESS  # whose ranks must all render together
    crops: tuple[Region, ...] = ()
    least_light: float = LEAST_LIGHT
    time_range: tuple[float, float] = (0.0, 0.0)

    def bounds(self) -> Array:
        reach = np.array(self.model.space.reach or (1, 1, 1))
        return self.model.space.to_scene(np.array([-reach, reach]))

    def controls(self) -> Sequence[Control]:
        return []

    def gaussians(self, controls: Mapping[str, float] | None = None) -> None:
        return None

    def trimmed(self, trim: Trim) -> FieldScene:
        """Floaters are counted in voxels."""
        if trim.cuts:
            raise ImpastoError(
                "Parts of a radiance field cannot be deleted. Remove its edits.json."
            )
        scene = self
        if trim.floaters:
            fields = _without_floaters(self.model.fields, trim.floaters)
            scene = replace(scene, model=replace(self.model, fields=fields))
        if trim.crop is not None:
            scene = replace(scene, crops=(*self.crops, self.model.space.region_of(trim.crop)))
        return scene

    def render(self, camera: Camera, options: RenderOptions) -> Render:
        rays = self.rays_of(camera)
        segments = self.trace(rays, camera.eye)
        planes, alpha = segments.T.reshape(-1, camera.height, camera.width), segments[:, WEIGHT]
        background = torch.tensor(options.background).to(planes, non_blocking=True)
        colour = torch.addcmul(planes[LIGHT], planes[TRANSMITTANCE], background[:, None, None])
        distance = unwarped(mean_depth(segments[:, DISTANCE], alpha), knees_of(rays[:1]))
        axis = torch.from_numpy(self.model.space.radius * camera.rotation[2]).to(rays)
        depth = (distance * (rays[:, DIRECTION] @ axis)).view(camera.height, camera.width)
        return Render(colour.contiguous(), planes[WEIGHT].clamp(0, 1), depth)

    def rays_of(self, camera: Camera) -> Tensor:
        eye, along, down, corner = (
            torch.from_numpy(self.model.space.viewpoint(camera)).float().to(self.device)
        )
        x, y = (torch.arange(n, device=self.device) + 0.5 for n in (camera.width, camera.height))
        directions = x[:, None] * along + (y[:, None] * down + corner)[:, None]
        rays = self.model.space.rays(eye, directions.view(-1, 3), eye.new_full((), MIDDLE_PHASE))
        for crop in self.crops:
            rays = crop.clipped(rays)
        return rays

    def trace(self, rays: Tensor, eye: Array) -> Tensor:
        """The segments of rays from one eye."""
        model, segments = self.model, clear_segments(len(rays), rays)
        tracer = Tracer(self.kernels, model.space, model.architecture.sh_degree, self.least_light)
        hits = (rays[:, BEGIN] < rays[:, END]).nonzero()[:, 0]
        for rows in hits.split(RAYS_ON_A_CPU if rays.is_cpu else RAYS_ON_A_GPU):
            part = rays.index_select(0, rows)
            if self.group.size == 1:
                whole = self._in_layers(tracer, part, eye)
            else:
                cells = model.partition, model.fields
                whole = RayTrace(tracer, *cells, part, self.group, learning=False).whole
            segments.index_copy_(0, rows, whole)
        return segments

    def _in_layers(self, tracer: Tracer, rays: Tensor, eye: Array) -> Tensor:
        """One cell at a time, in the painter's order. Joining is associative, so it can be taken
        from the nearest, which spares the later cells every ray that is already stopped."""
        partition, whole = self.model.partition, None
        for cell in partition.order_from(self.model.space.from_scene(eye)):
            stretches = partition.regions[cell].clipped(rays)
            light = None if whole is None else whole[:, TRANSMITTANCE]
            if light is not None:
                stretches[:, END].mul_(light >= self.least_light)
            trace = Trace(tracer, self.model.fields[cell], stretches, learning=False)
            while not trace.finished:
                trace.advance(light)
            whole = trace.segments if whole is None else self.kernels.join(whole, trace.segments)
        assert whole is not None
        return whole


def _without_floaters(fields: Mapping[int, Field], largest: int) -> dict[int, Field]:
    from scipy.ndimage import label  # slow to import

    strides = [field.strides for field in fields.values()]
    labels = label(torch.stack(strides).any(dim=0).numpy(force=True), np.ones((3, 3, 3)))[0]
    kept = torch.from_numpy(np.bincount(labels.ravel())[labels] > largest).to(strides[0].device)
    return {cell: replace(field, strides=field.strides * kept) for cell, field in fields.items()}
