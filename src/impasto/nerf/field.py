"""What one cell of space holds: a hash grid, a small network, and where to sample them."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Any

import torch
from msgspec import Meta
from torch import Tensor

from impasto.core.files.schema import convert
from impasto.core.gaussians import sh_count
from impasto.core.rays import FEATURES, LAYER_STEP, MOST_LOG_DENSITY, WIDEST_LAYER, Grid, GridShape
from impasto.ops.interfaces import Kernels

FIRST_FEATURES = 1e-4  # the largest


@dataclass(frozen=True)
class Architecture:
    """What every cell's field has in common."""

    shape: GridShape
    hidden: Annotated[tuple[int, ...], Meta(max_length=3)]
    sh_degree: Annotated[int, Meta(ge=0, le=2)]
    voxels: Annotated[int, Meta(ge=1, le=256)]  # along a side of the marching grid

    @property
    def layers(self) -> list[tuple[int, int]]:
        outputs = LAYER_STEP * math.ceil((1 + 3 * sh_count(self.sh_degree)) / LAYER_STEP)
        return list(pairwise([self.shape.width, *self.hidden, outputs]))

    @property
    def parameter_sizes(self) -> dict[str, tuple[int, int]]:
        """Of `Field.parameters`."""
        sizes = (self.shape.rows, FEATURES), *self.layers
        return dict(zip(_parameter_names(len(self.layers)), sizes, strict=True))

    def to_json(self) -> dict[str, Any]:
        grid = {"levels": self.shape.levels, "choices": self.shape.choices}
        return {**grid, "hidden": self.hidden, "sh_degree": self.sh_degree, "voxels": self.voxels}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Architecture:
        architecture = convert({**fields, "shape": fields}, cls)  # the shape's keys are not nested
        if not all(0 < n <= WIDEST_LAYER and n % LAYER_STEP == 0 for n, _ in architecture.layers):
            raise ValueError("its network is impossible")
        return architecture


@dataclass(frozen=True, eq=False)
class Field:
    grid: Grid
    weights: tuple[Tensor, ...]
    strides: Tensor  # see MarchingGrid

    @classmethod
    def random(cls, architecture: Architecture, seed: int, device: torch.device) -> Field:
        """With a density of 1 everywhere, and nowhere to sample it yet."""
        generator, shape = torch.Generator().manual_seed(seed), architecture.shape

        def within(limit: float, *size: int) -> Tensor:
            return torch.empty(size).uniform_(-limit, limit, generator=generator).to(device)

        picks = torch.zeros(shape.probes, dtype=torch.uint8, device=device)
        return cls(
            Grid(shape, within(FIRST_FEATURES, shape.rows, FEATURES), picks),
            tuple(within(math.sqrt(6 / sum(layer)), *layer) for layer in architecture.layers),
            torch.zeros((architecture.voxels,) * 3, dtype=torch.uint8, device=device),
        )

    @classmethod
    def from_tensors(cls, architecture: Architecture, tensors: dict[str, Tensor]) -> Field:
        table, *weights = (tensors[name] for name in architecture.parameter_sizes)
        return cls(
            Grid(architecture.shape, table, tensors["picks"]), tuple(weights), tensors["strides"]
        )

    def parameters(self) -> dict[str, Tensor]:
        """What gradients move: the table, and then each layer's weights."""
        arrays = self.grid.table, *self.weights
        return dict(zip(_parameter_names(len(self.weights)), arrays, strict=True))

    def tensors(self) -> dict[str, Tensor]:
        return self.parameters() | {"picks": self.grid.picks, "strides": self.strides}

    def densities(self, kernels: Kernels, points: Tensor) -> Tensor:
        """At points of the unit cube."""
        weights = (*self.weights[:-1], self.weights[-1][:, :LAYER_STEP].contiguous())
        logs = [
            kernels.mlp(weights, kernels.encode(self.grid, part))[:, 0].clamp(max=MOST_LOG_DENSITY)
            for part in points.split(1 << 15 if points.is_cpu else 1 << 20)
        ]
        return torch.cat(logs).exp_()


def _parameter_names(layers: int) -> list[str]:
    return ["table", *(f"weights{index}" for index in range(layers))]
