"""Times kernels that do the same job, and keeps the one that is chosen."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from statistics import median
from unittest.mock import patch

import torch
from torch import Tensor

from gpu_job.device.machine import gpu_name, kernels_with
from gpu_job.device.stages import SSIM_WEIGHT
from gpu_job.device.synthetic import BLACK, scene
from gpu_job.device.timing import Mark, by_events, unmarked
from impasto import TrainOptions, api
from impasto.core.arrays.splats import Layers
from impasto.cuda.backend import CudaKernels
from impasto.cuda.tuning import save_tuning, tuning_for
from impasto.ops import backend

Work = Callable[[Mark], list[Tensor]]


def blending(shape: tuple[int, int, int], tunings: list[dict], *effort: int) -> list:
    (gaussians, raster, photo), (_, width, height) = scene(*shape), shape
    splats = kernels_with({}).project(gaussians, raster).splats

    def prepare(kernels: CudaKernels) -> Work:
        tiles = kernels.bin_tiles(splats, width, 0, height)
        if not d_image:  # one for all, since L1's gradient jumps where pictures differ at all
            colour = kernels.blend(splats, tiles, BLACK).colour
            d_image.append(kernels.photometric_loss(colour, photo, SSIM_WEIGHT).gradient)

        def work(mark: Mark) -> list[Tensor]:
            image = kernels.blend(splats, tiles, BLACK)
            d_splats = kernels.blend_backward(splats, tiles, BLACK, image, Layers(*d_image))
            mark("both")
            return [image.colour, d_splats]

        return work

    d_image: list[Tensor] = []
    return _compare(prepare, tunings, *effort)


def real_batch(capture: str, options: dict) -> tuple[int, list[int]]:
    """The samples and the layers' widths of the largest backward pass late in training a field."""
    real, seen = CudaKernels.mlp_backward_add, []

    def watched(kernels, weights, inputs, *rest):
        seen.append((len(inputs), [inputs.shape[1], *(matrix.shape[1] for matrix in weights)]))
        return real(kernels, weights, inputs, *rest)

    with (
        patch.object(CudaKernels, "mlp_backward_add", watched),
        tempfile.TemporaryDirectory() as run,
    ):
        api.train(capture, run, TrainOptions(method="nerf", **options))
    return max(seen[len(seen) // 2 :])


def network(count: int, widths: list[int], tunings: list[dict], *effort: int) -> list:
    generator, device = torch.Generator().manual_seed(0), backend.current_gpu()

    def noise(*shape: int) -> Tensor:
        return torch.randn(shape, generator=generator).to(device)

    weights = [noise(given, made) / given**0.5 for given, made in pairwise(widths)]
    inputs, d_outputs = noise(count, widths[0]), noise(count, widths[-1])

    def prepare(kernels: CudaKernels) -> Work:
        totals = [torch.zeros_like(matrix) for matrix in weights]

        def work(mark: Mark) -> list[Tensor]:
            outputs = kernels.mlp(weights, inputs)
            d_inputs = kernels.mlp_backward_add(weights, inputs, d_outputs, totals)
            mark("both")
            return [outputs, d_inputs, *totals]

        return work

    return _compare(prepare, tunings, *effort)


def keep(changes: dict) -> None:
    save_tuning(gpu_name(), replace(tuning_for(gpu_name()), **changes))


def _compare(
    prepare: Callable[[CudaKernels], Work],
    tunings: list[dict],
    warm_up: int,
    repeats: int,
    rounds: int,
) -> list[tuple[float, float]]:
    """Each tuning's milliseconds, and how far its results are from the first one's."""
    first, errors, times = prepare(kernels_with(tunings[0]))(unmarked), [], [[] for _ in tunings]
    for tuning in tunings:
        pairs = zip(prepare(kernels_with(tuning))(unmarked), first, strict=True)
        errors.append(torch.stack([(a - b).norm() / b.norm() for a, b in pairs]).max().item())
    for _ in range(rounds):
        for tuning, own in zip(tunings, times, strict=True):
            own.append(by_events(prepare(kernels_with(tuning)), warm_up, repeats)["both"])
    return list(zip(map(median, times), errors, strict=True))
