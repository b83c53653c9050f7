"""Trains radiance fields: one, one for each Voronoi cell, or one for each box."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from impasto.core.distributed.group import Group
from impasto.core.protocols import State, ViewSource
from impasto.core.random import random_key
from impasto.core.rays import DISTORTION, LIGHT, TRANSMITTANCE, out_of_cube
from impasto.core.system.readback import Readback
from impasto.core.view import psnr_of
from impasto.nerf.bounds import place
from impasto.nerf.compositing import RayTrace
from impasto.nerf.config import NerfConfig
from impasto.nerf.field import Architecture, Field
from impasto.nerf.occupancy import BLOCKS, Occupancy, voxels_of, voxels_seen
from impasto.nerf.optimizer import FieldOptimizer
from impasto.nerf.partition import WHOLE, Boxes, Partition, Voronoi, partition_from_json
from impasto.nerf.ray_sampler import Batch, RaySampler
from impasto.nerf.scene import FieldModel, FieldScene
from impasto.nerf.sites import learn_sites
from impasto.nerf.space import Space
from impasto.nerf.tracing import Tracer
from impasto.ops.setup import Setup

MOST_VOXELS = 128  # along a side
GPU_BATCH = 16  # times a CPU's, which makes Instant-NGP's 2¹⁸ samples
_PILOT_RAYS = 4096


class FieldMethod:
    """Every random choice follows from the seed and the step, so there is no generator to save."""

    def __init__(
        self,
        space: Space,
        architecture: Architecture,
        partition: Partition,
        optimizers: dict[int, FieldOptimizer],
        setup: Setup,
        step: int = 0,
        rays: float | None = None,
        batch: int = 1,
    ) -> None:
        """`batch` multiplies the samples in a step. A run that a GPU began keeps it on a CPU."""
        self._space, self._architecture, self._partition = space, architecture, partition
        self.optimizers, self.steps, self._setup, self.config = (
            optimizers,
            step,
            setup,
            NerfConfig(),
        )
        self._rays = rays or self.config.first_rays
        self._batch = batch if setup.device.type == "cpu" else max(batch, GPU_BATCH)
        self._sampler = RaySampler(space, setup)
        self._readback = Readback()

    @classmethod
    def start(cls, views: ViewSource, setup: Setup) -> FieldMethod:
        options, config, group = setup.options, NerfConfig(), setup.group
        if setup.device.type != "cpu" and not options.compact:  # which is sized for its file
            config = config.for_a_gpu()
        space, pixel, points = place(views, setup.frame, config.step)
        across = 2 * (1 + space.shell) / pixel
        side = min(MOST_VOXELS, max(BLOCKS, 1 << int(np.log2(max(1, across / 2)))))
        degree = min(options.sh_degree, config.most_degree)
        architecture = Architecture(
            config.grid_shape(options, across), (config.hidden,), degree, side
        )
        boxes = setup.plan.boxes
        partition: Partition = WHOLE if boxes == 1 else Boxes.balanced(points, boxes)
        # Another kind of processor may round its way to another grid.
        agreed = group.broadcast(
            [part.to_json() for part in (space, architecture, partition)], patient=True
        )
        space, architecture = Space.from_json(agreed[0]), Architecture.from_json(agreed[1])
        partition, side = partition_from_json(agreed[2]), architecture.voxels
        seen, optimizers = voxels_seen(space, views.cameras, side), {}
        for cell in group.part_of(boxes):
            field = Field.random(
                architecture, random_key(options.seed, cell, "field"), setup.device
            )
            voxels = seen & voxels_of(partition.regions[cell], space, side)
            occupancy = Occupancy.of(voxels.to(setup.device), field, config)
            optimizers[cell] = FieldOptimizer.of(
                field, occupancy, random_key(options.seed, cell, "probes")
            )
        return cls(space, architecture, partition, optimizers, setup)

    @classmethod
    def from_state(cls, state: State, setup: Setup) -> FieldMethod:
        values, optimizers = state.values, {}
        architecture, partition = (
            Architecture.from_json(values["design"]),
            partition_from_json(values["cells"]),
        )
        for cell in setup.group.part_of(len(partition)):
            own = {
                name.removeprefix(_prefix(cell)): array.to(setup.device)
                for name, array in state.tensors.items()
                if name.startswith(_prefix(cell))
            }
            optimizers[cell] = FieldOptimizer.from_tensors(architecture, own)
        space = Space.from_json(values["space"])
        pace = values["step"], values["rays"], values.get("batch", 1)
        return cls(space, architecture, partition, optimizers, setup, *pace)

    def state(self) -> State:
        tensors = {
            _prefix(cell) + name: array
            for cell, optimizer in self.optimizers.items()
            for name, array in optimizer.tensors().items()
        }
        values = {"space": self._space.to_json(), "design": self._architecture.to_json()}
        pace = {"step": self.steps, "rays": self._rays, "batch": self._batch}
        return State(tensors, values | {"cells": self._partition.to_json()} | pace)

    def scene(self) -> FieldScene:
        setup = self._setup
        model = FieldModel(self._space, self._architecture, self._partition, self._fields())
        return FieldScene(model, setup.kernels, setup.device, np.array(setup.frame.up), setup.group)

    def step(self, views: ViewSource, progress: float, deadline: float | None) -> dict[str, float]:
        setup, config = self._setup, self.config
        if progress >= config.pilot_until and len(self._partition) < setup.options.cells:
            self._divide(views)
        batch = self._sampler.draw(views, self.steps, round(self._rays))
        figures, samples = self.differentiate(batch, progress)
        for optimizer in self.optimizers.values():
            optimizer.step(setup.kernels, config, progress)
        self.steps += 1
        if self.steps % config.refresh_every == 0:
            self._refresh()
        # Rays get cheaper as space empties, and a step keeps to about the same number of samples.
        size = setup.options.batch_size * self._batch
        change = min(max((size * config.samples / max(samples, 1)) ** 0.3, 0.5), 1.2)
        self._rays = float(min(max(self._rays * change, 16), size * config.most_rays))
        loss, error = self._readback.swap(figures)
        return {"loss": loss, "psnr": psnr_of(error), "rays": len(batch.rays), "samples": samples}

    def differentiate(self, batch: Batch, progress: float = 1.0) -> tuple[Tensor, int]:
        """Add to the learners' gradients. Returns the loss and the mean squared error, and how
        many samples the group took."""
        config, ray_trace = self.config, self._ray_trace(batch.rays)
        whole, count = ray_trace.whole, len(batch.rays)
        colours = torch.addcmul(whole[:, LIGHT], whole[:, TRANSMITTANCE, None], batch.backgrounds)
        errors = colours.sub_(batch.targets)
        slopes = errors.clamp(-config.knee, config.knee)  # of the Huber loss
        weight = config.distortion * min(1.0, progress / config.distortion_by)
        d_whole = torch.zeros_like(whole)
        d_whole[:, LIGHT] = slopes * (2 / (3 * count))
        d_whole[:, TRANSMITTANCE] = (d_whole[:, LIGHT] * batch.backgrounds).sum(dim=1)
        d_whole[:, DISTORTION].fill_(weight / count)
        ray_trace.backward(d_whole, self.optimizers)
        loss = (slopes * (2 * errors - slopes)).mean()
        loss += weight * whole[:, DISTORTION].mean()
        samples = self._setup.group.total(sum(t.samples for t in ray_trace.traces.values()))
        return torch.stack([loss, errors.square().mean()]), samples

    def _fields(self) -> dict[int, Field]:
        return {cell: optimizer.field for cell, optimizer in self.optimizers.items()}

    def _ray_trace(self, rays: Tensor) -> RayTrace:
        setup, degree = self._setup, self._architecture.sh_degree
        tracer = Tracer(setup.kernels, self._space, degree, self.config.least_light)
        return RayTrace(tracer, self._partition, self._fields(), rays, setup.group, learning=True)

    def _refresh(self) -> None:
        setup, turn = self._setup, self.steps // self.config.refresh_every
        for cell, optimizer in self.optimizers.items():
            seed = random_key(setup.options.seed, cell, "voxels")
            where = self._partition.regions[cell], self._space
            optimizer.occupancy.refresh(
                setup.kernels, optimizer.field, *where, self.config, turn, seed
            )

    def _divide(self, views: ViewSource) -> None:
        """The one field so far is DeRF's pilot. Each cell's field starts as a copy of it."""
        options, side = self._setup.options, self._architecture.voxels
        rays = self._sampler.draw(views, self.steps, _PILOT_RAYS).rays
        taken = [round_.samples.points for round_ in self._ray_trace(rays).traces[0].rounds]
        points = out_of_cube(torch.cat([rays.new_full((1, 3), 0.5), *taken]), self._space.shell)
        random = np.random.default_rng([options.seed, 6])
        self._partition = Voronoi(learn_sites(points, options.cells, random))
        pilot = self.optimizers.pop(0).tensors()
        for cell, region in enumerate(self._partition.regions):
            optimizer = FieldOptimizer.from_tensors(
                self._architecture, {n: a.clone() for n, a in pilot.items()}
            )
            voxels = voxels_of(region, self._space, side).to(self._setup.device)
            optimizer.occupancy = optimizer.occupancy.within(voxels, optimizer.field)
            self.optimizers[cell] = optimizer


def pooled(shards: Sequence[State], group: Group) -> State:
    """Each cell is in one shard, and `from_state` takes only its rank's."""
    return State({n: a for shard in shards for n, a in shard.tensors.items()}, shards[0].values)


def _prefix(cell: int) -> str:
    return f"cell{cell}."
