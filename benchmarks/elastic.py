"""An elastic run at each size, beside runs that were trained directly at some of those counts.

    python benchmarks/elastic.py SCENE [SCENE ...] --runs FOLDER [--plot elastic.png]

Runs that FOLDER already holds are used again. Run it with nothing else on the machine.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tyro
from common.commands import trained
from common.tables import heading, paragraph, row
from matplotlib.figure import Figure

from impasto import api
from impasto.core.system.process import tune_process

# On, just below and between the sizes at which an elastic model changes level.
PERCENTAGES = (1, 1.9, 2, 3, 4.9, 5, 7, 9.9, 10, 17, 24.9, 25, 35, 49.9, 50, 75, 99, 100)


@dataclass(frozen=True)
class Curves:
    """Corrected held-out PSNR, by the percentage of the Gaussians."""

    elastic: dict[float, float]
    direct: dict[float, float]


def score(run: Path, percentage: float | None = None) -> float:
    keep = percentage and percentage / 100
    return api.evaluate(run, keep=keep, sheets=False, lpips=False).psnr_corrected


def report(found: dict[str, Curves], direct: tuple[float, ...]) -> None:
    every = found.values()
    heading("Kept", *found)
    for share in direct:
        row(f"{share:g}%", *(f"{c.elastic[share]:.2f}, {c.direct[share]:.2f} dB" for c in every))
    row("All", *(f"{curves.elastic[100]:.2f} dB" for curves in every))
    scores = np.array([list(curves.elastic.values()) for curves in every])
    fall = (np.maximum.accumulate(scores, axis=1) - scores).max()
    paragraph(f"Over {scores.shape[1]} sizes, keeping more costs at most {fall:.2f} dB.")


def draw(found: dict[str, Curves], path: Path) -> None:
    figure = Figure(figsize=(3.6 * len(found), 3), layout="constrained")
    panels = figure.subplots(1, len(found), squeeze=False)[0]
    for axes, (name, curves) in zip(panels, found.items(), strict=True):
        axes.semilogx(*zip(*curves.elastic.items(), strict=True), label="--elastic")
        axes.plot(*zip(*curves.direct.items(), strict=True), "kx", label="trained at that count")
        axes.set(title=name, xlabel="Gaussians kept", ylabel="Corrected PSNR (dB)")
        axes.set_xticks(ticks := [1, 2, 5, 10, 25, 50, 100], [f"{tick}%" for tick in ticks])
        axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main(
    scenes: tyro.conf.Positional[list[Path]],
    runs: Path,
    budget: float = 60,
    resolution: int = 200,
    max_gaussians: int = 30_000,
    direct: tuple[float, ...] = (5, 10, 50),
    plot: Path | None = None,
) -> None:
    """Compare them, with every eighth photo held out.

    Args:
        scenes: Capture folders.
        runs: A folder to keep the runs in, or that holds them already.
        budget: Seconds for each run.
        resolution: The longer side of the photos, for training and for scoring.
        max_gaussians: The count of the whole elastic model.
        direct: The percentages of that count that are also trained directly.
        plot: A picture to draw the curves in.
    """
    tune_process()
    found, flags = {}, ("--time-budget", budget, "--resolution", resolution, "--max-gaussians")
    for scene in scenes:
        elastic = trained(scene, runs / f"{scene.name}-elastic", *flags, max_gaussians, "--elastic")
        count = len(api.load_scene(elastic).gaussians().means)
        directly = {
            share: trained(
                scene, runs / f"{scene.name}-{share:g}", *flags, round(count * share / 100)
            )
            for share in direct
        }
        found[scene.name] = Curves(
            {share: score(elastic, share) for share in sorted({*PERCENTAGES, *direct})},
            {share: score(run) for share, run in directly.items()},
        )
    report(found, direct)
    if plot is not None:
        draw(found, plot)


if __name__ == "__main__":
    tyro.cli(main)
