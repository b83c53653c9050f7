"""Trains radiance fields: one, one for each Voronoi cell, or one for each box."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from impasto.core.group import Group
from impasto.core.protocols import State, ViewSource
from impasto.core.random import random_key
from impasto.core.rays import DISTORTION, LIGHT, TRANSMITTANCE, out_of_cube
from impasto.core.readback import Readback
from impasto.core.view import psnr_of
from impasto.nerf.field import Design, Field
from impasto.nerf.joining import Passage
from impasto.nerf.learning import Learner
from impasto.nerf.occupancy import BLOCKS, Occupancy, voxels_of, voxels_seen
from impasto.nerf.partition import WHOLE, Boxes, Partition, Voronoi, partition_from_json
from impasto.nerf.pixels import Batch, Pixels
from impasto.nerf.placing import place
from impasto.nerf.recipe import Recipe
from impasto.nerf.scene import FieldScene, Model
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
        design: Design,
        partition: Partition,
        learners: dict[int, Learner],
        setup: Setup,
        step: int = 0,
        rays: float | None = None,
        batch: int = 1,
    ) -> None:
        """`batch` multiplies the samples in a step. A run that a GPU began keeps it on a CPU."""
        self._space, self._design, self._partition = space, design, partition
        self.learners, self.steps, self._setup, self.recipe = learners, step, setup, Recipe()
        self._rays = rays or self.recipe.first_rays
        self._batch = batch if setup.device.type == "cpu" else max(batch, GPU_BATCH)
        self._pixels = Pixels(space, setup)
        self._readback = Readback()

    @classmethod
    def start(cls, views: ViewSource, setup: Setup) -> FieldMethod:
        options, recipe, group = setup.options, Recipe(), setup.group
        if setup.device.type != "cpu" and not options.compact:  # which is sized for its file
            recipe = recipe.for_a_gpu()
        space, pixel, points = place(views, setup.frame, recipe.step)
        across = 2 * (1 + space.shell) / pixel
        side = min(MOST_VOXELS, max(BLOCKS, 1 << int(np.log2(max(1, across / 2)))))
        degree = min(options.sh_degree, recipe.most_degree)
        design = Design(recipe.grid_shape(options, across), (recipe.hidden,), degree, side)
        boxes = setup.plan.boxes
        partition: Partition = WHOLE if boxes == 1 else Boxes.balanced(points, boxes)
        # Another kind of processor may round its way to another grid.
        agreed = group.announce(
            [part.to_json() for part in (space, design, partition)], patient=True
        )
        space, design = Space.from_json(agreed[0]), Design.from_json(agreed[1])
        partition, side = partition_from_json(agreed[2]), design.voxels
        seen, learners = voxels_seen(space, views.cameras, side), {}
        for cell in group.part_of(boxes):
            field = Field.random(design, random_key(options.seed, cell, "field"), setup.device)
            voxels = seen & voxels_of(partition.regions[cell], space, side)
            occupancy = Occupancy.of(voxels.to(setup.device), field, recipe)
            learners[cell] = Learner.of(field, occupancy, random_key(options.seed, cell, "probes"))
        return cls(space, design, partition, learners, setup)

    @classmethod
    def from_state(cls, state: State, setup: Setup) -> FieldMethod:
        values, learners = state.values, {}
        design, partition = Design.from_json(values["design"]), partition_from_json(values["cells"])
        for cell in setup.group.part_of(len(partition)):
            own = {
                name.removeprefix(_prefix(cell)): array.to(setup.device)
                for name, array in state.tensors.items()
                if name.startswith(_prefix(cell))
            }
            learners[cell] = Learner.from_tensors(design, own)
        space = Space.from_json(values["space"])
        pace = values["step"], values["rays"], values.get("batch", 1)
        return cls(space, design, partition, learners, setup, *pace)

    def state(self) -> State:
        tensors = {
            _prefix(cell) + name: array
            for cell, learner in self.learners.items()
            for name, array in learner.tensors().items()
        }
        values = {"space": self._space.to_json(), "design": self._design.to_json()}
        pace = {"step": self.steps, "rays": self._rays, "batch": self._batch}
        return State(tensors, values | {"cells": self._partition.to_json()} | pace)

    def scene(self) -> FieldScene:
        setup = self._setup
        model = Model(self._space, self._design, self._partition, self._fields())
        return FieldScene(model, setup.kernels, setup.device, np.array(setup.frame.up), setup.group)

    def step(self, views: ViewSource, progress: float, deadline: float | None) -> dict[str, float]:
        setup, recipe = self._setup, self.recipe
        if progress >= recipe.pilot_until and len(self._partition) < setup.options.cells:
            self._divide(views)
        batch = self._pixels.draw(views, self.steps, round(self._rays))
        figures, samples = self.differentiate(batch, progress)
        for learner in self.learners.values():
            learner.step(setup.kernels, recipe, progress)
        self.steps += 1
        if self.steps % recipe.refresh_every == 0:
            self._refresh()
        # Rays get cheaper as space empties, and a step keeps to about the same number of samples.
        size = setup.options.batch_size * self._batch
        change = min(max((size * recipe.samples / max(samples, 1)) ** 0.3, 0.5), 1.2)
        self._rays = float(min(max(self._rays * change, 16), size * recipe.most_rays))
        loss, error = self._readback.swap(figures)
        return {"loss": loss, "psnr": psnr_of(error), "rays": len(batch.rays), "samples": samples}

    def differentiate(self, batch: Batch, progress: float = 1.0) -> tuple[Tensor, int]:
        """Add to the learners' gradients. Returns the loss and the mean squared error, and how
        many samples the group took."""
        recipe, passage = self.recipe, self._passage(batch.rays)
        whole, count = passage.whole, len(batch.rays)
        colours = torch.addcmul(whole[:, LIGHT], whole[:, TRANSMITTANCE, None], batch.backgrounds)
        errors = colours.sub_(batch.targets)
        slopes = errors.clamp(-recipe.knee, recipe.knee)  # of the Huber loss
        weight = recipe.distortion * min(1.0, progress / recipe.distortion_by)
        d_whole = torch.zeros_like(whole)
        d_whole[:, LIGHT] = slopes * (2 / (3 * count))
        d_whole[:, TRANSMITTANCE] = (d_whole[:, LIGHT] * batch.backgrounds).sum(dim=1)
        d_whole[:, DISTORTION].fill_(weight / count)
        passage.backward(d_whole, self.learners)
        loss = (slopes * (2 * errors - slopes)).mean()
        loss += weight * whole[:, DISTORTION].mean()
        samples = self._setup.group.total(sum(t.samples for t in passage.traces.values()))
        return torch.stack([loss, errors.square().mean()]), samples

    def _fields(self) -> dict[int, Field]:
        return {cell: learner.field for cell, learner in self.learners.items()}

    def _passage(self, rays: Tensor) -> Passage:
        setup, degree = self._setup, self._design.sh_degree
        tracer = Tracer(setup.kernels, self._space, degree, self.recipe.least_light)
        return Passage(tracer, self._partition, self._fields(), rays, setup.group, learning=True)

    def _refresh(self) -> None:
        setup, turn = self._setup, self.steps // self.recipe.refresh_every
        for cell, learner in self.learners.items():
            seed = random_key(setup.options.seed, cell, "voxels")
            where = self._partition.regions[cell], self._space
            learner.occupancy.refresh(setup.kernels, learner.field, *where, self.recipe, turn, seed)

    def _divide(self, views: ViewSource) -> None:
        """The one field so far is DeRF's pilot. Each cell's field starts as a copy of it."""
        options, side = self._setup.options, self._design.voxels
        rays = self._pixels.draw(views, self.steps, _PILOT_RAYS).rays
        taken = [round_.samples.points for round_ in self._passage(rays).traces[0].rounds]
        points = out_of_cube(torch.cat([rays.new_full((1, 3), 0.5), *taken]), self._space.shell)
        random = np.random.default_rng([options.seed, 6])
        self._partition = Voronoi(learn_sites(points, options.cells, random))
        pilot = self.learners.pop(0).tensors()
        for cell, region in enumerate(self._partition.regions):
            learner = Learner.from_tensors(self._design, {n: a.clone() for n, a in pilot.items()})
            voxels = voxels_of(region, self._space, side).to(self._setup.device)
            learner.occupancy = learner.occupancy.within(voxels, learner.field)
            self.learners[cell] = learner


def pooled(shards: Sequence[State], group: Group) -> State:
    """Each cell is in one shard, and `from_state` takes only its rank's."""
    return State({n: a for shard in shards for n, a in shard.tensors.items()}, shards[0].values)


def _prefix(cell: int) -> str:
    return f"cell{cell}."
