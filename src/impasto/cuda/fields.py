"""The kernels of radiance fields on a GPU.

The host waits once in each `march`, for the number of samples.
"""

from functools import lru_cache

import torch
from torch import Tensor

from impasto.core.arrays.rays import (
    CHOICES,
    FEATURES,
    RAY_WIDTH,
    SEGMENT_WIDTH,
    Grid,
    GridShape,
    Marched,
    MarchingGrid,
    Probing,
    Samples,
)
from impasto.core.arrays.splats import Parameter, check_array
from impasto.core.gaussians import sh_count
from impasto.cuda.calling import checked, grid_over
from impasto.cuda.networks import CudaNetworkKernels
from impasto.cuda.sources import signatures


class CudaFieldKernels(CudaNetworkKernels):
    def march(self, rays: Tensor, grid: MarchingGrid, most: int) -> Marched:
        count, side = len(rays), len(grid.strides)
        strides = checked("strides", grid.strides, side, side, side, dtype=torch.uint8)
        given = checked("rays", rays, count, RAY_WIDTH), count, strides, side, *grid[1:], most
        counts, resume = self._empty(count + 1, dtype=torch.int64), self._empty(count)
        self._launch_over("march", count + 1, *given, None, counts, resume, None, None)
        starts = counts.cumsum(dim=0)
        total = int(starts[-1])
        points, spans = self._empty(total, 3), self._empty(total, 2)
        if total:
            self._launch_over("march", count, *given, starts, None, None, points, spans)
        return Marched(Samples(starts, points, spans), resume)

    def encode(self, grid: Grid, points: Tensor) -> Tensor:
        count, features = len(points), self._empty(len(points), grid.shape.width)
        picks = checked("picks", grid.picks, grid.shape.probes, dtype=torch.uint8)
        points = checked("points", points, count, 3)
        self._over_levels("encode", grid, count, picks, points, count, features)
        return features

    def encode_backward_add(
        self, grid: Grid, points: Tensor, d_features: Tensor, probing: Probing, d_table: Tensor
    ) -> None:
        count, shape = len(points), grid.shape
        check_array("d_table", d_table, shape.rows, FEATURES)
        check_array("d_shares", probing.d_shares, shape.probes, shape.choices)
        given = (
            checked("points", points, count, 3),
            count,
            checked("d_features", d_features, count, shape.width),
            checked("shares", probing.shares, shape.probes, shape.choices),
        )
        self._over_levels("encode_backward_add", grid, count, *given, d_table, probing.d_shares)

    def composite(self, rays: Tensor, samples: Samples, outputs: Tensor, degree: int) -> Tensor:
        segments = self._empty(len(rays), SEGMENT_WIDTH)
        shaded = _shaded(rays, samples, outputs, degree)
        self._launch_over("composite", len(rays), *shaded, segments)
        return segments

    def composite_backward(
        self,
        rays: Tensor,
        samples: Samples,
        outputs: Tensor,
        degree: int,
        segments: Tensor,
        d_segments: Tensor,
    ) -> Tensor:
        d_outputs = self._empty(*outputs.shape)
        given = (
            *_shaded(rays, samples, outputs, degree),
            *_segments(len(rays), segments, d_segments),
        )
        self._launch_over("composite_backward", len(rays), *given, d_outputs)
        return d_outputs

    def join(self, front: Tensor, back: Tensor) -> Tensor:
        count, joined = len(front), self._empty(*front.shape)
        self._launch_over("join_segments", count, *_segments(count, front, back), count, joined)
        return joined

    def join_backward(self, front: Tensor, back: Tensor, d_joined: Tensor) -> tuple[Tensor, Tensor]:
        count, gradients = len(front), (self._empty(*front.shape), self._empty(*front.shape))
        given = *_segments(count, front, back), count, *_segments(count, d_joined)
        self._launch_over("join_segments_backward", count, *given, *gradients)
        return gradients

    def adam_touched(
        self, parameter: Parameter, gradient: Tensor, rate: float, betas: tuple[float, float]
    ) -> None:
        count, arrays = gradient.numel(), _alike(*parameter, gradient)
        self._launch_over("adam_touched", count, *arrays, count, rate, betas)

    def learn_probes(
        self,
        logits: Parameter,
        probing: Probing,
        picks: Tensor,
        rate: float,
        betas: tuple[float, float],
    ) -> None:
        count, choices = logits.values.shape
        if choices not in CHOICES:
            raise ValueError("probes choose among 1, 2, 4, 8 or 16 rows")
        check_array("picks", picks, count, dtype=torch.uint8)
        *stepped, shares = _alike(*logits, probing.d_shares, probing.shares)
        settings = count, rate, betas, choices
        self._launch_over("learn_probes", count, *stepped, *settings, shares, picks)

    def _over_levels(self, kernel: str, grid: Grid, count: int, *arguments: object) -> None:
        shape = grid.shape
        blocks = grid_over(count, len(shape.levels), signatures()[kernel].threads, 1)
        table = checked("table", grid.table, shape.rows, FEATURES)
        self._launch(kernel, blocks, _levels(shape, self._device), shape.choices, table, *arguments)


@lru_cache(maxsize=16)
def _levels(shape: GridShape, device: torch.device) -> Tensor:
    return torch.tensor(shape.levels, dtype=torch.int32).to(device)


def _shaded(rays: Tensor, samples: Samples, outputs: Tensor, degree: int) -> tuple[object, ...]:
    count, total, width = len(rays), len(samples.spans), outputs.shape[1]
    if not 0 <= degree <= 2 or 3 * sh_count(degree) >= width:
        raise ValueError("the outputs are too few for this SH degree")
    return (
        *(checked("rays", rays, count, RAY_WIDTH), count),
        *(checked("starts", samples.starts, count + 1, dtype=torch.int64), total),
        checked("spans", samples.spans, total, 2),
        *(checked("outputs", outputs, total, width), width, degree),
    )


def _segments(count: int, *arrays: Tensor) -> list[Tensor]:
    return [checked("segments", array, count, SEGMENT_WIDTH) for array in arrays]


def _alike(*arrays: Tensor) -> tuple[Tensor, ...]:
    for array in arrays:
        check_array("moments and gradients", array, *arrays[0].shape)
    return arrays
