"""OpenSplat's quality after a short run on the CPU, beside impasto's after some seconds.

    python benchmarks/race.py SCENE BINARY [--budgets 10]

Run it with nothing else on the machine. docs/performance.md explains each figure.
"""

import tempfile
from pathlib import Path
from statistics import fmean

import tyro
from common.commands import TEST_EVERY, time_python, time_training
from common.tables import heading, row
from peers import opensplat as peer

from impasto import api


def main(
    scene: Path, opensplat: Path, /, budgets: tuple[float, ...] = (10,), seeds: int = 3
) -> None:
    """Both train without every eighth photo, and their PLYs are scored on those alike.

    Args:
        scene: A COLMAP project.
        opensplat: An OpenSplat binary.
        budgets: Seconds for impasto.
        seeds: Runs of impasto for each budget.
    """

    def report(name: str, seconds: list[float], files: list[Path]) -> None:
        scores = [api.evaluate(f, data=scene, test_every=TEST_EVERY, lpips=False) for f in files]
        row(
            name,
            f"{fmean(seconds):.1f} s",
            f"{fmean(score.psnr for score in scores):.2f} dB",
            f"{fmean(score.psnr_corrected for score in scores):.2f} dB",
            f"{fmean(score.ssim for score in scores):.3f}",
        )

    heading("Trainer", "Took", "PSNR", "Corrected", "SSIM")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for budget in budgets:
            seconds, files = [], []
            for seed in range(seeds):
                run = work / f"{budget:g}-{seed}"
                flags = "--time-budget", str(budget), "--seed", str(seed)
                files.append(run / "scene.ply")
                training = time_training(scene, run, *flags)
                export = time_python("-m", "impasto", "export", run, files[-1])
                seconds.append(training.seconds + export.seconds)
            report(f"impasto, `--time-budget {budget:g}`", seconds, files)
        theirs = work / "theirs.ply"
        report("OpenSplat", [peer.train(opensplat, scene, theirs)], [theirs])


if __name__ == "__main__":
    tyro.cli(main)
