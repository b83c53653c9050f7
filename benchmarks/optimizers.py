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
from common.tables import heading, row
from matplotlib.figure import Figure

from impasto import api

Curves = dict[str, list[float]]


def curves(scene: Path, flag: str, choices: Sequence[str], runs: Sequence[list[str]]) -> Curves:
    found: Curves = {choice: [] for choice in choices}
    for flags in runs:
        for choice in choices:
            with tempfile.TemporaryDirectory() as folder:
                time_training(scene, Path(folder), *flags, flag, choice)
                score = api.evaluate(folder, sheets=False, device="cpu", lpips=False)
            found[choice].append(score.psnr)
    return found


def report(flag: str, limits: Sequence[str], by_scene: dict[str, Curves]) -> None:
    for index, limit in enumerate(limits):
        for choice in next(iter(by_scene.values())):
            scores = (found[choice][index] for found in by_scene.values())
            row(f"`{flag} {choice}`, {limit}", *(f"{psnr:.2f} dB" for psnr in scores))


def draw(rows: Sequence[tuple[str, Sequence[float], dict[str, Curves]]], path: Path) -> None:
    scenes = len(rows[0][2])
    figure = Figure(figsize=(3.4 * scenes, 2.7 * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), scenes, squeeze=False)
    for panels, (label, ticks, by_scene) in zip(grid, rows, strict=True):
        for axes, (scene, found) in zip(panels, by_scene.items(), strict=True):
            for name, scores in found.items():
                axes.semilogx(ticks, scores, "o-", label=name)
            axes.set(title=scene, xlabel=label)
            axes.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
            axes.minorticks_off()
            axes.grid(alpha=0.3)
        panels[0].set_ylabel("Held-out PSNR (dB)")
        panels[-1].legend(loc="lower right")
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
    timed = [["--time-budget", f"{budget:g}"] for budget in budgets]
    capped = [["--steps", str(steps), "--max-gaussians", str(count)] for count in counts]
    by_time = {s.name: curves(s, "--optimizer", ("adam", "lm"), timed) for s in scenes}
    by_count = {
        s.name: curves(s, "--density", ("classic", "mcmc", "steep"), capped) for s in scenes
    }
    heading("Run", *by_time)
    report("--optimizer", [f"{budget:g} s" for budget in budgets], by_time)
    report("--density", [f"{count:,} Gaussians" for count in counts], by_count)
    if plot is not None:
        draw([("Seconds", budgets, by_time), ("Gaussians", counts, by_count)], plot)


if __name__ == "__main__":
    tyro.cli(main)
