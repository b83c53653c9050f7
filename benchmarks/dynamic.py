"""A moving scene: its quality beside a static run's, the cost of a frame, and the size of its file.

    python benchmarks/dynamic.py SCENE --runs FOLDER [--budget 300]

SCENE may be "demo". It trains whichever runs FOLDER does not hold yet. Run it with nothing else on
the machine. docs/performance.md explains each figure.
"""

import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean, median

import numpy as np
import torch
import tyro
from common.commands import TEST_EVERY
from compact import Scorer, trained
from torch import Tensor

from impasto import RenderOptions, api
from impasto.core.protocols import Scene
from impasto.core.system.process import tune_process
from impasto.core.view import View, psnr_of
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews
from impasto.demo.moving_capture import make_moving_capture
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
            return "no fixed camera"
        image = opened.scene().render(view.camera, RenderOptions(opened.background)).colour
        errors.append((image.clamp(0, 1) - view.over(opened.background))[:, moving])
    return f"{psnr_of(torch.cat(errors, dim=1).square().mean().item()):.2f} dB"


def frame_costs(opened: OpenedScene) -> None:
    """Each held-out camera's frame, beside that of the same moment held still."""
    costs, psnr_between, options = [], [], RenderOptions(opened.background)
    for camera in opened.cameras()[len(opened.sample_cameras()) :]:
        scenes: list[Scene] = [opened.scene(), held_at(opened.scene(), camera.time)]
        seconds: list[list[float]] = [[], []]
        for _ in range(9):
            for scene, taken in zip(scenes, seconds, strict=True):
                began = time.perf_counter()
                scene.render(camera, options)
                taken.append(time.perf_counter() - began)
        costs.append([median(taken) for taken in seconds])
        moving, still = (scene.render(camera, options).colour for scene in scenes)
        psnr_between.append(psnr_of((moving - still).square().mean().item()))
    dynamic, static = (1000 * fmean(column) for column in zip(*costs, strict=True))
    print(f"\nA frame takes {dynamic:.2f} ms, {dynamic / static:.2f} times as long as held still.")
    print(f"A slice matches the model to {min(psnr_between):.0f} dB at worst.")


def sizes(run: Path, score: Scorer) -> None:
    with tempfile.TemporaryDirectory() as folder:
        frames = sum(made.size for made in api.export_sequence(run, Path(folder, "a.spz"), FRAMES))
        made = api.export(run, Path(folder, "a.i4d"))
        loss = score(api.load_scene(run)) - score(OpenedScene.open(made.path).scene())
    print(
        f"The 4D file is {made.size / 1e6:.2f} MB, {frames / made.size:.1f} times smaller than "
        f"{FRAMES} frames of SPZ, and loses {loss:.2f} dB."
    )


def main(scene: Path, /, runs: Path, budget: float = 300, static: bool = True) -> None:
    """Benchmark a moving scene, on its own test views or every eighth photo.

    Args:
        scene: A capture folder, or demo.
        runs: A folder to keep the runs in, or that holds them already.
        budget: Seconds for each run.
        static: Also train it as a static scene.
    """
    tune_process()
    if str(scene) == "demo" and not (scene := runs / "capture").exists():
        make_moving_capture(scene)
    print("| Method | PSNR | SSIM | What moves | Gaussians |\n|---|---|---|---|---|")
    for method in ("dynamic", "splat")[: 1 + static]:
        run = trained(scene, runs / method, "--time-budget", str(budget), "--method", method)
        score, motion = api.evaluate(run), psnr_of_motion(scene, OpenedScene.open(run))
        print(
            f"| {method} | {score.psnr:.2f} dB | {score.ssim:.3f} | {motion} "
            f"| {score.gaussians:,} |"
        )
    frame_costs(OpenedScene.open(runs / "dynamic"))
    sizes(runs / "dynamic", Scorer(scene, runs / "dynamic"))


if __name__ == "__main__":
    tyro.cli(main)
