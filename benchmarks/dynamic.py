"""Moving scenes: their quality, the cost of a frame, and the size of their files.

    python benchmarks/dynamic.py SCENE [SCENE ...] --runs FOLDER [--budget 120]

A SCENE may be "moving-demo". It trains whichever runs FOLDER does not hold yet. Run it with nothing
else on the machine. docs/performance.md explains each figure.
"""

import tempfile
import time
from collections.abc import Sequence
from itertools import product
from pathlib import Path
from statistics import fmean, median

import numpy as np
import torch
import tyro
from common.commands import TEST_EVERY, trained_for
from common.demos import capture_of
from common.scoring import Scorer
from common.tables import heading, row
from torch import Tensor

from impasto import RenderOptions, api
from impasto.core.protocols import Scene
from impasto.core.system.process import tune_process
from impasto.core.view import View, psnr_of
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.dynamic.scene import held_at

FRAMES = 60
CHANGED = 0.1  # of the range of a colour channel


def moving_pixels(
    view: View, others: Sequence[View], background: tuple[float, ...]
) -> Tensor | None:
    """Where a photo differs from the median of all those from its place, if there are enough."""
    pose = view.camera.camera_from_world
    same = [o.over(background) for o in others if np.allclose(o.camera.camera_from_world, pose)]
    if len(same) < 5:
        return None
    return (view.over(background) - torch.stack(same).median(dim=0).values).abs().amax(0) > CHANGED


def psnr_of_motion(scene: Path, opened: OpenedScene) -> str:
    capture, errors = read_capture(scene, TEST_EVERY), []
    views = PhotoViews(capture.test + capture.train, origin=np.array(opened.origin))
    every = [views.view(index) for index in range(len(views.cameras))]
    for view in every[: len(capture.test)]:
        if (moving := moving_pixels(view, every, opened.background)) is None:
            return ""  # no camera holds still
        image = opened.scene().render(view.camera, RenderOptions(opened.background)).colour
        errors.append((image.clamp(0, 1) - view.over(opened.background))[:, moving])
    return f"{psnr_of(torch.cat(errors, dim=1).square().mean().item()):.2f} dB"


def frame_costs(opened: OpenedScene) -> list[str]:
    """Each held-out camera's frame, beside that of the same moment held still."""
    costs, options = [], RenderOptions(opened.background)
    for camera in opened.cameras()[len(opened.sample_cameras()) :]:
        scenes: list[Scene] = [opened.scene(), held_at(opened.scene(), camera.time)]
        seconds: list[list[float]] = [[], []]
        for _ in range(9):
            for scene, taken in zip(scenes, seconds, strict=True):
                began = time.perf_counter()
                scene.render(camera, options)
                taken.append(time.perf_counter() - began)
        costs.append([median(taken) for taken in seconds])
    dynamic, static = (1000 * fmean(column) for column in zip(*costs, strict=True))
    return [f"{dynamic:.1f} ms", f"{dynamic / static:.2f}"]


def sizes(run: Path, score: Scorer) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        frames = sum(made.size for made in api.export_sequence(run, Path(folder, "a.spz"), FRAMES))
        made = api.export(run, Path(folder, "a.i4d"))
        loss = score(api.load_scene(run)) - score(OpenedScene.open(made.path).scene())
    return [f"{made.size / 1e6:.2f} MB", f"{frames / made.size:.0f}", f"{loss:z.2f} dB"]


def main(scenes: list[Path], /, runs: Path, budget: float = 120, static: bool = False) -> None:
    """Benchmark moving scenes, on their own test views or every eighth photo.

    Args:
        scenes: Capture folders.
        runs: A folder to keep the runs in, or that holds them already.
        budget: Seconds for each run.
        static: Also train each as a scene that holds still.
    """
    tune_process()
    scenes = [capture_of(scene, runs) for scene in scenes]
    heading("Scene", "PSNR", "SSIM", "What moves", "Gaussians")
    for scene, method in product(scenes, ("dynamic", "splat")[: 1 + static]):
        run = trained_for(budget, scene, runs, method)
        score = api.evaluate(run, lpips=False)
        row(
            scene.name + ", as if still" * (method == "splat"),
            f"{score.psnr:.2f} dB",
            f"{score.ssim:.3f}",
            psnr_of_motion(scene, OpenedScene.open(run)),
            f"{score.gaussians:,}",
        )
    smaller = f"Times smaller than {FRAMES} SPZ frames"
    heading("Scene", "A frame", "Over the same moment held still", "I4D", smaller, "Its loss")
    for scene in scenes:
        run = trained_for(budget, scene, runs, "dynamic")
        row(scene.name, *frame_costs(OpenedScene.open(run)), *sizes(run, Scorer(scene, run)))


if __name__ == "__main__":
    tyro.cli(main)
