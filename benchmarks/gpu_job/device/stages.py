"""One training step on the synthetic scene, through our kernels as this GPU has them tuned."""

from dataclasses import asdict

import torch

from gpu_job.device.machine import gpu_name, kernels_with
from gpu_job.device.synthetic import BLACK, scene
from gpu_job.device.timing import Mark, by_clock, by_events
from impasto.core.arrays.splats import Layers, Parameter
from impasto.cuda.tuning import tuning_for

PROJECT, BIN, BLEND, LOSS = "Project and shade", "Bin", "Blend", "Loss and its gradient"
BLEND_BACKWARD, UPDATE = "Blend backward", "Project backward and Adam"
SSIM_WEIGHT, BETAS = 0.2, (0.9, 0.999)


def measure(shape: tuple[int, int, int], warm_up: int, repeats: int) -> dict:
    tuning = asdict(tuning_for(gpu_name()))
    kernels, (gaussians, raster, photo), (_, width, height) = (
        kernels_with(tuning),
        scene(*shape),
        shape,
    )
    parameters = [Parameter(a, torch.zeros_like(a), torch.zeros_like(a)) for a in gaussians]
    rates = [torch.zeros(columns) for columns in (3, 3, 4, 1, 48)]  # so the scene stays the same

    def step(mark: Mark) -> None:
        rows, splats = kernels.project(gaussians, raster)
        mark(PROJECT)
        tiles = kernels.bin_tiles(splats, width, 0, height)
        mark(BIN)
        image = kernels.blend(splats, tiles, BLACK)
        mark(BLEND)
        d_image = Layers(kernels.photometric_loss(image.colour, photo, SSIM_WEIGHT).gradient)
        mark(LOSS)
        d_splats = kernels.blend_backward(splats, tiles, BLACK, image, d_image)
        mark(BLEND_BACKWARD)
        kernels.project_backward_adam(parameters, raster, rows, d_splats, rates, BETAS)
        mark(UPDATE)

    splats = kernels.project(gaussians, raster).splats
    lengths = kernels.bin_tiles(splats, width, 0, height).starts.cpu().diff()
    return {
        "stages": by_events(step, warm_up, repeats),
        "whole": by_clock(step, warm_up, repeats),
        "tuning": {name: value for name, value in tuning.items() if name != "fused_mlp"},
        "visible": len(splats),
        "pairs": int(lengths.sum()),
        "median": int(lengths.median()),
        "longest": int(lengths.max()),
    }
