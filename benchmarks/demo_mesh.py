"""How far the demo's mesh lies from the surfaces that were ray-traced.

python benchmarks/demo_mesh.py runs/demo/run
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import trimesh
import tyro

from impasto import api
from impasto.demo.still_life import still_life


def main(run: tyro.conf.Positional[Path]) -> None:
    """Mesh the run of `impasto demo`. The scene's size is the diagonal of the mesh's box."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        made = api.export_mesh(run, Path(folder, "mesh.ply"))
        seconds, vertices = time.perf_counter() - began, np.array(trimesh.load(made.path).vertices)
    error = np.abs(still_life().distance(vertices.T.astype(np.float32))).mean()
    size = np.linalg.norm(np.ptp(vertices, axis=0))
    print(f"{made.triangles:,} triangles in {seconds:.1f} s.")
    print(f"Mean distance {error:.4f}, in a scene of size {size:.2f}: {error / size:.2%}.")


if __name__ == "__main__":
    tyro.cli(main)
