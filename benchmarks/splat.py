"""The quality that still Gaussians reach in each time budget.

    python benchmarks/splat.py SCENE [SCENE ...] [--budgets 15 60] [--runs FOLDER]

Run it with nothing else on the machine. docs/performance.md explains each figure.
"""

import tempfile
from itertools import product
from pathlib import Path

import tyro
from common.commands import cost_of, log_of, trained_for
from common.tables import gigabytes, heading, row

from impasto import api


def main(
    scenes: list[Path],
    /,
    budgets: tuple[float, ...] = (15, 60),
    runs: Path | None = None,
    lpips: bool = False,
) -> None:
    """Train with default options, and every eighth photo held out.

    Args:
        scenes: Capture folders.
        budgets: Seconds for each run.
        runs: A folder to keep the runs in, or that holds them already.
        lpips: Also score LPIPS, which needs that extra.
    """
    with tempfile.TemporaryDirectory() as folder:
        # All train before any is scored, since a command's peak memory starts from its parent's.
        made = [
            (scene, budget, trained_for(budget, scene, runs or Path(folder)))
            for scene, budget in product(scenes, budgets)
        ]
        scores = "PSNR", "Corrected", "SSIM", *["LPIPS"] * lpips
        heading("Scene", "Budget", "Took", "Steps", "Gaussians", *scores, "Peak memory")
        for scene, budget, run in made:
            cost, score = cost_of(run), api.evaluate(run, sheets=False, lpips=lpips)
            row(
                scene.name,
                f"{budget:g} s",
                f"{cost.seconds:.1f} s",
                f"{log_of(run)[-1]['step']:,}",
                f"{score.gaussians:,}",
                f"{score.psnr:.2f} dB",
                f"{score.psnr_corrected:.2f} dB",
                f"{score.ssim:.3f}",
                *([f"{score.lpips:.3f}"] if lpips else []),
                gigabytes(cost.peak_bytes),
            )


if __name__ == "__main__":
    tyro.cli(main)
