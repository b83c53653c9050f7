"""The stages of a training step, beside OpenSplat's step if that is given.

    python benchmarks/step.py SCENE [--run RUN] [--opensplat BINARY]

Run it with nothing else on the machine. docs/performance.md explains each figure.
"""

import tempfile
from pathlib import Path

import torch
import tyro
from common.commands import trained
from common.stages import REST, WHOLE, profile_step
from common.tables import heading, paragraph, row
from peers import opensplat as peer

from impasto import api
from impasto.core.system.process import tune_process


def main(
    scene: Path,
    /,
    run: Path | None = None,
    gaussians: int = 100_000,
    steps: int = 3000,
    opensplat: Path | None = None,
) -> None:
    """Train a model, with every eighth photo held out, and time further steps from it.

    Args:
        scene: A capture folder; a COLMAP project if OpenSplat is to read it.
        run: Where to keep the model's run, or where it is already.
        gaussians: The size of the model.
        steps: The steps for which it is trained first.
        opensplat: An OpenSplat binary, whose step is timed on the same model.
    """
    tune_process()
    threads = sorted({1, torch.get_num_threads()})
    with tempfile.TemporaryDirectory() as folder:
        run = run or Path(folder, "run")
        trained(scene, run, "--steps", steps, "--max-gaussians", gaussians)
        score = api.evaluate(run, sheets=False, lpips=False)
        size = f"{score.per_view[0].width}×{score.per_view[0].height}"
        paragraph(f"The model has {score.gaussians:,} Gaussians, and the photos are {size}.")
        cheap, full = (profile_step(scene, run, threads, whole=whole) for whole in (False, True))
        counts = [f"{count} thread{'s' * (count > 1)}" for count in threads]
        heading("Stage", *(f"{kind}, {count}" for kind in ("Cheap", "Full") for count in counts))
        for stage in sorted(cheap[0] | full[0], key=lambda name: (name == WHOLE, name == REST)):
            row(stage, *(f"{profile.get(stage, 0):.1f} ms" for profile in cheap + full))
        if opensplat is not None:
            model = api.export(run, Path(folder, "model.ply")).path
            theirs = peer.step_milliseconds(opensplat, scene, model)
            paragraph(
                f"A step of OpenSplat takes {theirs:.0f} ms, which is "
                f"{theirs / full[-1][WHOLE]:.0f} times a full step."
            )


if __name__ == "__main__":
    tyro.cli(main)
