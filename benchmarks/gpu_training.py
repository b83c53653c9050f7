"""Trains the demo scene in memory, with none of the packages that files and seeding need."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from statistics import fmean

import torch
from gpu_steps import wait_for

from impasto.core.camera import Camera
from impasto.core.frame import Frame
from impasto.core.gaussians import SH_CONSTANT, Gaussians
from impasto.core.options import TrainOptions
from impasto.core.plan import Plan
from impasto.core.view import View
from impasto.data.demo.photograph import photograph, sample_seeds
from impasto.data.demo.still_life import orbit, still_life
from impasto.data.images import resize
from impasto.ops.kernels import Kernels
from impasto.ops.setup import Setup
from impasto.splat.method import Beginning, SplatMethod
from impasto.splat.table import RowTable
from impasto.train.evaluation import score_views
from impasto.train.resident import ResidentViews

BLACK = (0.0, 0.0, 0.0)
DEPTH = 4.0  # about the cameras' distance from the table


@dataclass(frozen=True)
class HeldViews:
    views: list[View]

    @property
    def cameras(self) -> list[Camera]:
        return [view.camera for view in self.views]

    def view(self, index: int, downscale: float = 1.0) -> View:
        view = self.views[index]
        camera = view.camera.downscaled(downscale)
        return replace(
            view, camera=camera, pixels=resize(view.pixels, (camera.width, camera.height))
        )

    def seed_points(self) -> None:
        return None


def train_demo(
    kernels: Kernels, device: torch.device, views: int, width: int, steps: int, most: int
) -> Iterator[str]:
    stage, cameras = still_life(), orbit(views, width, width * 3 // 4)
    photos = [
        View(
            str(index),
            camera,
            torch.tensor(photograph(stage, [camera])[0]).permute(2, 0, 1).contiguous(),
        )
        for index, camera in enumerate(cameras)
    ]
    train, test = HeldViews([p for i, p in enumerate(photos) if i % 8]), HeldViews(photos[::8])

    seeds = sample_seeds(stage, cameras, min(6000, most // 2))
    count, sh = len(seeds.positions), torch.zeros(len(seeds.positions), 16, 3)
    sh[:, 0] = torch.from_numpy((seeds.colours / 255 - 0.5) / SH_CONSTANT)
    start = Gaussians(
        torch.from_numpy(seeds.positions).float(),
        torch.full((count, 3), math.log(DEPTH / math.sqrt(count))),
        torch.eye(4)[:1].repeat(count, 1),
        torch.full((count,), -1.0),
        sh,
    )
    plan, frame = Plan(steps, None, width, most, BLACK), Frame.around(cameras, seeds)
    method = SplatMethod(
        RowTable.of(Gaussians._make(array.to(device) for array in start)),
        Beginning(count, DEPTH, antialiased=False, trained=False),
        Setup(TrainOptions(steps=steps), plan, frame, device, kernels),
    )

    def psnr() -> float:
        return fmean(score.psnr for score in score_views(method.scene(), test, BLACK, None))

    resident = ResidentViews(train, device)
    method.step(resident, 0, None)  # compiles the kernels, and brings the seeds within their limits
    before, began = psnr(), time.perf_counter()
    figures = [method.step(resident, step / steps, None) for step in range(1, steps)]
    wait_for(device)
    seconds, after = time.perf_counter() - began, psnr()
    yield (
        f"The demo scene at {width} px: {len(figures):,} steps in {seconds:.1f} s, to "
        f"{figures[-1]['gaussians']:,} Gaussians.\n"
        f"Held-out PSNR goes from {before:.2f} to {after:.2f} dB."
    )
    if not after > before:
        raise AssertionError("training made the scene no better")
