"""Time to quality and a per-stage profile of splat training, beside OpenSplat if it is given.

    python benchmarks/splat.py SCENE [--budgets 15 60 300] [--opensplat PATH]

Run it with nothing else on the machine. docs/performance.md explains each figure.
"""

import tempfile
from pathlib import Path

import torch
import tyro
from common.commands import time_training
from common.stages import profile_step
from peers import opensplat as peer

from impasto.api import evaluate, export
from impasto.core.system.process import tune_process
from impasto.ops.backend import kernels_for
from impasto.run.folder import Run


def time_to_quality(scene: Path, budgets: tuple[float, ...], work: Path) -> None:
    print("\n| Budget | Wall time | Steps | Gaussians | PSNR | SSIM | Peak memory |")
    print("|---|---|---|---|---|---|---|")
    for index, budget in enumerate(budgets):
        run = work / f"budget-{index}"
        cost = time_training(scene, run, "--time-budget", str(budget))
        score, steps = evaluate(run, sheets=False), Run.open(run).load_shards()[1].step
        print(
            f"| {budget:g} s | {cost.seconds:.1f} s | {steps:,} | {score.gaussians:,} | "
            f"{score.psnr:.2f} dB | {score.ssim:.3f} | {cost.peak_bytes / 1e9:.2f} GB |",
            flush=True,
        )


def step_profile(scene: Path, run: Path, *, whole: bool) -> float:
    """Prints the table, and returns the milliseconds of a step on all threads."""
    threads = sorted({1, torch.get_num_threads()})
    profiles = profile_step(scene, run, threads, whole=whole)
    print(
        f"\n| {'Every pixel' if whole else 'As trained'} | "
        + " | ".join(f"{n}-thread ms" for n in threads)
        + " |"
    )
    print("|---" * (1 + len(threads)) + "|")
    for stage in profiles[0]:
        print(f"| {stage} | " + " | ".join(f"{p[stage]:.2f}" for p in profiles) + " |")
    one, most = profiles[0]["whole step"], profiles[-1]["whole step"]
    print(f"\n{threads[-1]} threads are {one / most:.2f} times as fast as one.", flush=True)
    return most


def main(
    scene: tyro.conf.Positional[Path],
    budgets: tuple[float, ...] = (15, 60),
    gaussians: int = 100_000,
    steps: int = 4000,
    opensplat: Path | None = None,
    keep: Path | None = None,
) -> None:
    """Benchmark training on a capture, with every eighth photo held out.

    Args:
        scene: A capture folder; a COLMAP project if OpenSplat is to read it.
        budgets: Seconds for each time-to-quality run.
        gaussians: The size of the model whose step is profiled.
        steps: The steps for which that model is trained first; 0 skips the profile.
        opensplat: An OpenSplat binary, whose step is timed on the same model.
        keep: A new folder to keep the runs in.
    """
    tune_process()
    print(f"{scene.name}: {kernels_for().name}, {torch.get_num_threads()} threads")
    with tempfile.TemporaryDirectory() as folder:
        work = keep or Path(folder)
        if budgets:
            time_to_quality(scene, budgets, work)
        if not steps:
            return
        run = work / "profiled"
        time_training(scene, run, "--steps", str(steps), "--max-gaussians", str(gaussians))
        score = evaluate(run, sheets=False)
        size = f"{score.per_view[0].width}×{score.per_view[0].height}"
        print(f"\nProfiled model: {score.gaussians:,} Gaussians, {score.psnr:.2f} dB at {size}")
        step_profile(scene, run, whole=False)
        ours = step_profile(scene, run, whole=True)
        if opensplat is not None:
            theirs = peer.step_milliseconds(opensplat, scene, export(run, work / "model.ply").path)
            print(f"OpenSplat takes {theirs:.0f} ms a step: {theirs / ours:.1f} times as long.")


if __name__ == "__main__":
    tyro.cli(main)
