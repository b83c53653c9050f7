"""Held-out quality against time for each optimizer, and against count for each density control.

    python benchmarks/optimizers.py SCENE [SCENE ...] [--plot optimizers.png]

Every point is a whole run, with its schedule fitted to its own length. Run it with nothing else on
the machine.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import tyro
from common.commands import time_training
from matplotlib.figure import Figure

from impasto import api

Curves = dict[str, list[float]]


def curves(scene: Path, flag: str, choices: Sequence[str], runs: Sequence[list[str]]) -> Curves:
    found: Curves = {choice: [] for choice in choices}
    for flags in runs:
        for choice in choices:
            with tempfile.TemporaryDirectory() as folder:
                cost = time_training(scene, Path(folder), *flags, flag, choice)
                score = api.evaluate(folder, sheets=False, device="cpu")
            found[choice].append(score.psnr)
            print(
                f"| {scene.name} | {' '.join(flags)} | {choice} | {score.psnr:.2f} dB "
                f"| {score.ssim:.3f} | {score.gaussians:,} | {cost.seconds:.1f} s "
                f"| {cost.peak_bytes / 1e9:.2f} GB |",
                flush=True,
            )
    return found


def draw(rows: Sequence[tuple[str, Sequence[float], dict[str, Curves]]], path: Path) -> None:
    scenes = len(rows[0][2])
    figure = Figure(figsize=(3.4 * scenes, 2.7 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), scenes, squeeze=False)
    for row, (label, ticks, by_scene) in zip(grid, rows, strict=True):
        for axes, (scene, found) in zip(row, by_scene.items(), strict=True):
            for name, scores in found.items():
                axes.semilogx(ticks, scores, "o-", label=name)
            axes.set(title=scene, xlabel=label)
            axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
            axes.minorticks_off()
            axes.grid(alpha=0.3)
        row[0].set_ylabel("Held-out PSNR (dB)")
        row[-1].legend(loc="lower right")
    figure.savefig(path, dpi=100)


def main(
    scenes: tyro.conf.Positional[list[Path]],
    budgets: tuple[float, ...] = (20, 28, 40),
    counts: tuple[int, ...] = (5_000, 10_000, 20_000),
    steps: int = 1000,
    plot: Path | None = None,
) -> None:
    """Compare optimizers and density controls, with every eighth photo held out.

    Args:
        scenes: Capture folders.
        budgets: Seconds for the runs of each optimizer.
        counts: Gaussians for the runs of each density control.
        steps: The length of those.
        plot: A picture to draw the curves in.
    """
    print("| Scene | Run | Choice | PSNR | SSIM | Gaussians | Time | Memory |\n" + "|---" * 8 + "|")
    timed = [["--time-budget", f"{budget:g}"] for budget in budgets]
    capped = [["--steps", str(steps), "--max-gaussians", str(count)] for count in counts]
    by_time = {s.name: curves(s, "--optimizer", ("adam", "lm"), timed) for s in scenes}
    by_count = {
        s.name: curves(s, "--density", ("classic", "mcmc", "steep"), capped) for s in scenes
    }
    if plot is not None:
        draw([("Seconds", budgets, by_time), ("Gaussians", counts, by_count)], plot)


if __name__ == "__main__":
    tyro.cli(main)
