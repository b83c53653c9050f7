"""SteepGS and 3DGS-LM against the baseline that their authors used, which is `--preset 3dgs`.

    python benchmarks/papers.py SCENE [SCENE ...]

Each also has a control, which spends as little by the simplest means. Run it with nothing else on
the machine. docs/methods.md has the claims.
"""

import tempfile
from pathlib import Path

import tyro
from common.commands import time_training
from common.tables import heading, row

from impasto import api

TIME_SHARE = 0.7  # of the baseline's, in which 3DGS-LM is to match it


def measured(scene: Path, steps: int, resolution: int) -> dict[str, str]:
    cells = {}

    def measure(name: str, *flags: str) -> float:
        with tempfile.TemporaryDirectory() as folder:
            cost = time_training(scene, Path(folder), "--resolution", str(resolution), *flags)
            score = api.evaluate(folder, sheets=False, device="cpu", lpips=False)
        cells[name] = f"{score.psnr:.2f} dB, {score.gaussians:,}, {cost.seconds:.0f} s"
        return cost.seconds

    length, original = ("--steps", str(steps)), ("--preset", "3dgs")
    budget = "--time-budget", str(TIME_SHARE * measure("3DGS", *original, *length))
    measure("SteepGS", *original, *length, "--density", "steep")
    threshold = "--set", "splat.strategy.grow_grad2d=4e-4"
    measure("3DGS, with twice the gradient threshold", *original, *length, *threshold)
    measure(f"3DGS-LM, in {TIME_SHARE:.0%} of the time", *original, *budget, "--optimizer", "lm")
    measure("3DGS, in that time", *original, *budget)
    measure("impasto's default recipe", *length)
    return cells


def main(scenes: list[Path], /, steps: int = 8000, resolution: int = 128) -> None:
    """Compare them, with every eighth photo held out.

    Args:
        scenes: Capture folders.
        steps: The length of the baseline.
        resolution: The longer side of the photos, for training and for scoring.
    """
    found = [measured(scene, steps, resolution) for scene in scenes]
    heading("Run", *(scene.name for scene in scenes))
    for name in found[0]:
        row(name, *(cells[name] for cells in found))


if __name__ == "__main__":
    tyro.cli(main)
