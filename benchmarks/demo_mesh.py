"""How far the demo's mesh lies from the surfaces that were ray-traced.

python benchmarks/demo_mesh.py --runs FOLDER
"""

import tempfile
from pathlib import Path

import numpy as np
import trimesh
import tyro
from common.commands import trained
from common.demos import capture_of
from common.tables import heading, row

from impasto import api
from impasto.demo.still_life import still_life


def relative_error(run: Path) -> float:
    """The mean distance of the vertices, over the diagonal of the mesh's box."""
    with tempfile.TemporaryDirectory() as folder:
        made = api.export_mesh(run, Path(folder, "mesh.ply"))
        vertices = np.array(trimesh.load(made.path).vertices)
    error = np.abs(still_life().distance(vertices.T.astype(np.float32))).mean()
    return error / np.linalg.norm(np.ptp(vertices, axis=0))


def main(runs: Path, budget: float = 60) -> None:
    """Mesh the demo, trained with and without --surface.

    Args:
        runs: A folder to keep the runs in, or that holds them already.
        budget: Seconds for each run.
    """
    capture = capture_of(Path("demo"), runs)
    heading("The demo", "Mean distance from the true surfaces, over the mesh's diagonal")
    for flag in "--no-surface", "--surface":
        run = trained(capture, runs / f"demo{flag}-{budget:g}s", "--time-budget", budget, flag)
        row(f"`{flag}`", f"{relative_error(run):.2%}")


if __name__ == "__main__":
    tyro.cli(main)
