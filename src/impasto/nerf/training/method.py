"""Trains radiance fields: one, one for each Voronoi cell, or one for each box."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from impasto.core.arrays.rays import DISTORTION, LIGHT, TRANSMITTANCE, out_of_cube
from impasto.core.protocols import State, ViewSource
from impasto.core.random import random_key
from impasto.core.system.readback import Readback
from impasto.core.view import psnr_of
from impasto.nerf import checkpoint
from impasto.nerf.bounds import place
from impasto.nerf.checkpoint import LOG_GAINS, VIGNETTING
from impasto.nerf.compositing import RayTrace
from impasto.nerf.config import NerfConfig
from impasto.nerf.field import Architecture, Field, grid_shape
from impasto.nerf.occupancy import BLOCKS, Occupancy, voxels_of, voxels_seen
from impasto.nerf.partition import WHOLE, Boxes, Partition, Voronoi, partition_from_json
from impasto.nerf.scene import FieldModel, FieldScene
from impasto.nerf.space import Space
from impasto.nerf.tracing import Tracer
from impasto.nerf.training.exposure import learn_exposure, vignetting_gradients
from impasto.nerf.training.optimizer import FieldOptimizer
from impasto.nerf.training.ray_sampler import Batch, RaySampler
from impasto.nerf.training.sites import learn_sites
from impasto.ops.learned_vignetting import LearnedVignetting
from impasto.ops.setup import Setup

MOST_VOXELS = 128  # along a side
_PILOT_RAYS = 4096


class FieldMethod:
    """Every random choice follows from the seed and the step, so there is no generator to save."""

    def __init__(
        self,
        space: Space,
        architecture: Architecture,
        partition: Partition,
        optimizers: dict[int, FieldOptimizer],
        config: NerfConfig,
        setup: Setup,
        step: int = 0,
        rays: float | None = None,
        log_gains: Tensor | None = None,
        vignetting: Tensor | None = None,
    ) -> None:
        self._space, self._architecture, self._partition = space, architecture, partition
        self.optimizers, self.steps, self._setup, self.config = optimizers, step, setup, config
        self._rays = rays or config.first_rays
        self._log_gains = log_gains
        learned = None if log_gains is None else setup.config.vignetting
        self._vignetting, self._radial = LearnedVignetting(learned, vignetting), Readback()
        self._sampler = RaySampler(space, setup)
        self._readback = Readback()

    @classmethod
    def start(cls, views: ViewSource, config: NerfConfig, setup: Setup) -> FieldMethod:
        seed, group, boxes = setup.config.seed, setup.group, config.boxes
        space, pixel, points = place(views, setup.frame, config.step)
        across = 2 * (1 + space.shell) / pixel
        side = min(MOST_VOXELS, max(BLOCKS, 1 << int(np.log2(max(1, across / 2)))))
        shape = grid_shape(config, across)
        architecture = Architecture(shape, (config.hidden,), config.sh_degree, side)
        partition: Partition = WHOLE if boxes == 1 else Boxes.balanced(points, boxes)
        # Another kind of processor may round its way to another grid.
        agreed = group.broadcast(
            [part.to_json() for part in (space, architecture, partition)], patient=True
        )
        space, architecture = Space.from_json(agreed[0]), Architecture.from_json(agreed[1])
        partition, side = partition_from_json(agreed[2]), architecture.voxels
        seen, optimizers = voxels_seen(space, views.cameras, side), {}
        for cell in group.part_of(boxes):
            field = Field.random(architecture, random_key(seed, cell, "field"), setup.device)
            voxels = seen & voxels_of(partition.regions[cell], space, side)
            occupancy = Occupancy.of(voxels.to(setup.device), field, config)
            optimizers[cell] = FieldOptimizer.of(field, occupancy, random_key(seed, cell, "probes"))
        log_gains = (
            torch.zeros(3, len(views.cameras), device=setup.device) if config.exposure_lr else None
        )
        lenses = LearnedVignetting.start(None, views.cameras).state()
        layout = space, architecture, partition
        return cls(*layout, optimizers, config, setup, log_gains=log_gains, vignetting=lenses)

    @classmethod
    def from_state(cls, state: State, config: NerfConfig, setup: Setup) -> FieldMethod:
        space, architecture, partition = checkpoint.layout_of(state)
        cells = checkpoint.cell_tensors(state, setup).items()
        optimizers = {cell: FieldOptimizer.from_tensors(architecture, own) for cell, own in cells}
        pace = state.values["step"], state.values["rays"]
        log_gains = state.tensors[LOG_GAINS].to(setup.device) if config.exposure_lr else None
        exposure = log_gains, state.tensors.get(VIGNETTING)
        return cls(space, architecture, partition, optimizers, config, setup, *pace, *exposure)

    def state(self) -> State:
        tensors = {
            checkpoint.cell_prefix(cell) + name: array
            for cell, optimizer in self.optimizers.items()
            for name, array in optimizer.tensors().items()
        }
        if self._log_gains is not None:
            tensors |= {LOG_GAINS: self._log_gains, VIGNETTING: self._vignetting.state()}
        values = {"space": self._space.to_json(), "architecture": self._architecture.to_json()}
        pace = {"step": self.steps, "rays": self._rays}
        return State(tensors, values | {"cells": self._partition.to_json()} | pace)

    def scene(self) -> FieldScene:
        model = FieldModel(self._space, self._architecture, self._partition, self._fields())
        return checkpoint.field_scene(model, self._setup)

    def step(self, views: ViewSource, progress: float, deadline: float | None) -> dict[str, float]:
        setup, config = self._setup, self.config
        if progress >= config.pilot_until and len(self._partition) < config.cells:
            self._divide(views)
        lenses = self._vignetting.value if self._vignetting.is_learning else None
        batch = self._sampler.draw(views, self.steps, round(self._rays), self._log_gains, lenses)
        figures, samples = self.differentiate(batch, progress)
        for optimizer in self.optimizers.values():
            optimizer.step(setup.kernels, config, progress)
        self.steps += 1
        if self.steps % config.refresh_every == 0:
            self._refresh()
        # Rays get cheaper as space empties, and a step keeps to about the same number of samples.
        size = setup.config.batch_size
        change = min(max((size * config.samples / max(samples, 1)) ** 0.3, 0.5), 1.2)
        self._rays = float(min(max(self._rays * change, 16), size * config.max_rays))
        loss, error = self._readback.swap(figures)
        return {"loss": loss, "psnr": psnr_of(error), "rays": len(batch.rays), "samples": samples}

    def differentiate(self, batch: Batch, progress: float = 1.0) -> tuple[Tensor, int]:
        """Add to the optimizers' gradients. Returns the loss and the mean squared error, and how
        many samples the group took."""
        config, ray_trace = self.config, self._ray_trace(batch.rays)
        whole, count = ray_trace.whole, len(batch.rays)
        colours = torch.addcmul(whole[:, LIGHT], whole[:, TRANSMITTANCE, None], batch.backgrounds)
        errors = colours.sub_(batch.targets)
        slopes = errors.clamp(-config.huber_delta, config.huber_delta)  # of the Huber loss
        if self._log_gains is not None and progress < 1:
            rate = config.exposure_lr * config.lr_factor(progress)
            learn_exposure(self._log_gains, batch, whole[:, LIGHT], slopes, rate)
            if batch.radii is not None:
                lenses = len(self._vignetting.value.slopes)
                gradients = vignetting_gradients(batch, whole[:, LIGHT], slopes, lenses)
                for lens, gradient in enumerate(self._radial.swap_without_waiting(gradients) or ()):
                    self._vignetting.step(lens, gradient, progress)
        weight = config.distortion_weight * min(1.0, progress / config.distortion_warmup)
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
        tracer = Tracer(setup.kernels, self._space, degree, self.config.min_transmittance)
        return RayTrace(tracer, self._partition, self._fields(), rays, setup.group, learning=True)

    def _refresh(self) -> None:
        setup, turn = self._setup, self.steps // self.config.refresh_every
        for cell, optimizer in self.optimizers.items():
            seed = random_key(setup.config.seed, cell, "voxels")
            where = self._partition.regions[cell], self._space
            optimizer.occupancy.refresh(
                setup.kernels, optimizer.field, *where, self.config, turn, seed
            )

    def _divide(self, views: ViewSource) -> None:
        """The one field so far is DeRF's pilot. Each cell's field starts as a copy of it."""
        seed, side = self._setup.config.seed, self._architecture.voxels
        rays = self._sampler.draw(views, self.steps, _PILOT_RAYS).rays
        taken = [round_.samples.points for round_ in self._ray_trace(rays).traces[0].rounds]
        points = out_of_cube(torch.cat([rays.new_full((1, 3), 0.5), *taken]), self._space.shell)
        random = np.random.default_rng([seed, 6])
        self._partition = Voronoi(learn_sites(points, self.config.cells, random))
        pilot = self.optimizers.pop(0).tensors()
        for cell, region in enumerate(self._partition.regions):
            optimizer = FieldOptimizer.from_tensors(
                self._architecture, {n: a.clone() for n, a in pilot.items()}
            )
            voxels = voxels_of(region, self._space, side).to(self._setup.device)
            optimizer.occupancy = optimizer.occupancy.within(voxels, optimizer.field)
            self.optimizers[cell] = optimizer
