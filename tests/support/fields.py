"""Small radiance fields, and rays to send through them."""

import numpy as np
import torch

from impasto.core.arrays.rays import Grid, GridShape, Level
from impasto.nerf.field import Architecture, Field
from impasto.nerf.scene import FieldModel, FieldScene
from impasto.nerf.space import Space
from impasto.ops.backend import CPU, kernels_for
from support.scenes import noise

SPACE = Space((0.0, 0.0, 0.0), 1.0, None, 1.0, 0.05, 0.02)


def grid_shape(choices=1, probes=0):
    """Two dense levels and two hashed ones."""
    hashed = Level(23, 91, 256, 0, probes), Level(300, 347, 64, probes, probes)
    return GridShape((Level(3, 0, 27), Level(4, 27, 64), *hashed), choices)


def random_grid(choices=1, probes=0, seed=0):
    shape = grid_shape(choices, probes)
    picks = noise(seed + 1, shape.probes, choices).argmax(dim=1).byte()
    return Grid(shape, noise(seed, shape.rows, 4), picks)


def random_rays(count, seed=0):
    """With their ends in warped distance; some begin beyond their end."""
    directions = torch.nn.functional.normalize(noise(seed, count, 3), dim=1)
    origins, (phases, begins, ends) = noise(seed + 1, count, 3), noise(seed + 2, 3, count).sigmoid()
    ends = ends * (2 + origins.norm(dim=1))
    return torch.column_stack([origins, directions, 64 * phases, begins, ends])


def random_field(architecture, seed):
    field = Field.random(architecture, seed, CPU)
    field.grid.table.copy_(2 * noise(seed, *field.grid.table.shape))
    field.grid.picks.copy_(
        noise(seed, architecture.shape.probes, architecture.shape.choices).argmax(dim=1)
    )
    field.strides.fill_(1)
    return field


def random_scene(partition, choices=1, probes=0):
    """A fog of many colours, with another field in each cell, and no early stop."""
    architecture = Architecture(grid_shape(choices, probes), (32,), 1, 32)
    fields = {cell: random_field(architecture, cell) for cell in range(len(partition))}
    model = FieldModel(SPACE, architecture, partition, fields)
    return FieldScene(model, kernels_for(), CPU, np.array([0.0, -1, 0]), least_light=0)
