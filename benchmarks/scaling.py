"""How a step grows with Gaussians and pixels, and how near blending is to the arithmetic peak.

    python benchmarks/scaling.py RUN

Run it with nothing else on the machine. docs/performance.md explains each figure.
"""

import math
import multiprocessing
import resource
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
import tyro
from common.scenes import split_to
from common.tables import gigabytes, heading, paragraph, row

from impasto import TrainOptions
from impasto.core.arrays.splats import Layers, RasterSettings
from impasto.core.camera import Camera, spread_cameras
from impasto.core.system.process import tune_process
from impasto.core.view import View
from impasto.ops.backend import CPU
from impasto.ops.reference.blending import alphas_of, depth_order
from impasto.run.folder import Run
from impasto.run.scenes import read_splats, set_up
from impasto.run.viewing.opened import OpenedScene
from impasto.train import methods
from impasto.train.config.request import Request

VIEWS = 8
SAMPLED_PIXELS = 200  # of each view
LEAST_LIGHT = 1e-4
# Additions, multiplications and divisions for one pixel of one splat, in core/math/blending.h and
# the loops around it. A fused multiply-add is two, and 2^x is eleven.
FORWARD_OPERATIONS, BACKWARD_OPERATIONS = 29, 51


@dataclass(frozen=True)
class GreyViews:
    """Over a few steps, the time does not depend on what the photos show."""

    cameras: Sequence[Camera]

    def view(self, index: int, downscale: float = 1.0) -> View:
        camera = self.cameras[index]
        return View("", camera, torch.full((3, camera.height, camera.width), 128).byte())

    def seed_points(self) -> None:
        return None


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def step_cost(run: Path, start: Path, pixels: float) -> list[str]:
    """Full steps, on every pixel and with every pair. Its memory is this whole process's."""
    tune_process()
    init, manifest, zoom = read_splats(start), Run.open(run).manifest, math.sqrt(pixels)
    count = len(init.gaussians.means)
    request = Request(TrainOptions(init=start, max_gaussians=count))
    setup = set_up(replace(manifest, config=request.config), CPU, "native")
    cameras = [camera.downscaled(1 / zoom) for camera in cameras_of(run)]
    views = GreyViews(cameras)
    method = methods.start(request.config, request.registry, setup, views, init, print)
    del init
    rounds = [
        statistics.fmean(seconds_of(method.step, views, 0.5, None) for _ in cameras)
        for _ in range(4)
    ]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    size = f"{cameras[0].width}×{cameras[0].height}"
    milliseconds = 1000 * statistics.median(rounds[1:])
    return [f"{count:,}", size, f"{milliseconds:.0f} ms", gigabytes(peak)]


def cameras_of(run: Path) -> list[Camera]:
    return spread_cameras(OpenedScene.open(run).cameras(), VIEWS)


def peak_operations() -> float:
    """A second, on all cores: the best of some large matrix products."""
    matrix = np.ones((2048, 2048), np.float32)
    return 2 * len(matrix) ** 3 / min(seconds_of(np.matmul, matrix, matrix) for _ in range(10))


def pairs_that_count(splats: torch.Tensor, camera: Camera) -> float:
    """Those with α of 1/255 or more, in a pixel that still has light; from a sample of pixels."""
    splats, size = splats[depth_order(splats)], torch.tensor([camera.width, camera.height])
    pixels = (torch.rand(1, SAMPLED_PIXELS, 1, 2) * size).floor() + 0.5
    alphas = alphas_of(splats, pixels - splats[:, :2])
    lit = (1 - alphas).cumprod(dim=2) / (1 - alphas) >= LEAST_LIGHT
    return float(((alphas > 0) & lit).sum() * size.prod() / SAMPLED_PIXELS)


def blending_rates(run: Path) -> None:
    scene, black = OpenedScene.open(run).scene(), (0.0, 0.0, 0.0)
    kernels, pairs, forward, backward = scene.kernels, 0.0, 0.0, 0.0
    for camera in (cameras := cameras_of(run)):
        splats = kernels.project(scene.model, RasterSettings(camera, scene.near, 0)).splats
        given = splats, kernels.bin_tiles(splats, camera.width, 0, camera.height), black
        image = kernels.blend(*given)
        planes = image, Layers(image.colour)
        pairs += pairs_that_count(splats, camera)
        forward += min(seconds_of(kernels.blend, *given) for _ in range(5))
        backward += min(seconds_of(kernels.blend_backward, *given, *planes) for _ in range(5))
    peak, pixels = peak_operations(), sum(camera.width * camera.height for camera in cameras)
    paragraph(
        f"{pairs / pixels:.0f} splats add to an average pixel. A large matrix product reaches "
        f"{peak / 1e9:.0f} GFLOP/s."
    )
    heading("Kernel", "Useful arithmetic", "Against that product")
    for name, operations, seconds in (
        ("Blend", FORWARD_OPERATIONS, forward),
        ("Blend backward", BACKWARD_OPERATIONS, backward),
    ):
        rate = operations * pairs / seconds
        row(name, f"{rate / 1e9:.0f} GFLOP/s", f"{rate / peak:.0%}")


def main(run: tyro.conf.Positional[Path], factor: int = 10) -> None:
    """Time steps of a run's Gaussians, of more of them, and on more pixels.

    Args:
        run: A run of still Gaussians.
        factor: How many times as many.
    """
    torch.manual_seed(0)
    heading("Gaussians", "Pixels", "Step", "Peak memory")
    with tempfile.TemporaryDirectory() as folder:
        count = factor * len(read_splats(run).gaussians.means)
        many = Path(folder, "many.ply")
        # A process for each, whose peak is its own. A child's peak starts from its parent's.
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            pool.apply(split_to, (run, count, many))
            for start, pixels in (run, 1), (many, 1), (run, factor), (many, factor):
                row(*pool.apply(step_cost, (run, start, pixels)))
    blending_rates(run)


if __name__ == "__main__":
    tyro.cli(main)
