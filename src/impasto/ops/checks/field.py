"""Runs every kernel of radiance fields once, for selfcheck.py to compare."""

from collections.abc import Callable, Iterator

import torch
from torch import Tensor

from impasto.core.arrays.rays import Grid, GridShape, Level, MarchingGrid, Probing
from impasto.core.arrays.splats import Parameter
from impasto.ops.interfaces import FieldKernels

_RAYS, _MOST, _DEGREE = 70, 12, 2
_SHAPE = GridShape(
    (Level(4, 0, 64), Level(9, 64, 128), Level(20, 192, 64, 0, 256), Level(50, 256, 64, 256, 256)),
    choices=4,
)
_BETAS = (0.9, 0.99)


def field_results(
    kernels: FieldKernels, noise: Callable[..., Tensor]
) -> Iterator[tuple[str, list[Tensor]]]:
    directions = torch.nn.functional.normalize(noise(_RAYS, 3), dim=1)
    ends = (noise(_RAYS, 2).tanh() / 4 + 1).cumsum(dim=1)
    rays = torch.cat([noise(_RAYS, 3) / 2, directions, noise(_RAYS, 1).abs(), ends], dim=1)
    # Every ray finds all its samples, so one that flips between two voxels changes no shape.
    strides = (noise(4, 4, 4) > 0).byte() + 1
    samples, resume = kernels.march(rays, MarchingGrid(strides, 0.01, 1.0), _MOST)
    yield "march", [samples.starts, samples.points, samples.spans[:, 0], resume]
    count = _RAYS * _MOST

    points, logits = noise(count, 3).sigmoid(), noise(_SHAPE.probes, _SHAPE.choices)
    grid = Grid(_SHAPE, noise(_SHAPE.rows, 4), logits.argmax(dim=1).byte())
    yield "encode", [kernels.encode(grid, points)]
    probing = Probing(logits.softmax(dim=1), torch.zeros_like(logits))
    d_table = torch.zeros_like(grid.table)
    kernels.encode_backward_add(grid, points, noise(count, _SHAPE.width), probing, d_table)
    yield "encode_backward_add", [d_table.clone(), probing.d_shares.clone()]

    table, learned = (
        Parameter(a.clone(), torch.zeros_like(a), torch.ones_like(a)) for a in (grid.table, logits)
    )
    kernels.adam_touched(table, d_table, 1.0, _BETAS)
    yield "adam_touched", list(table)
    kernels.learn_probes(learned, probing, grid.picks, 1.0, _BETAS)
    yield "learn_probes", [*learned, probing.shares]

    weights, inputs = [noise(16, 32), noise(32, 16)], noise(count, 16)
    totals = [torch.zeros_like(matrix) for matrix in weights]
    yield "mlp", [kernels.mlp(weights, inputs)]
    yield (
        "mlp_backward_add",
        [kernels.mlp_backward_add(weights, inputs, noise(count, 16), totals), *totals],
    )

    spans = torch.stack([points[:, 0].sort().values, points[:, 1] / 4], dim=1)
    shaded = rays, samples._replace(spans=spans), noise(count, 32), _DEGREE
    segments = kernels.composite(*shaded)
    yield "composite", list(segments.unbind(1))
    yield "composite_backward", [kernels.composite_backward(*shaded, segments, noise(_RAYS, 7))]
    front, back, d_joined = noise(3, _RAYS, 7)
    yield "join", [kernels.join(front, back)]
    yield "join_backward", list(kernels.join_backward(front, back, d_joined))
