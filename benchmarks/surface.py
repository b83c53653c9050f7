"""How near a textured mesh lies to a capture's points, its holes, and what --surface costs.

    python benchmarks/surface.py SCENE --runs FOLDER

SCENE is a COLMAP capture. Run it with nothing else on the machine. docs/performance.md explains
each figure.
"""

import json
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
import pycolmap
import trimesh
import tyro
from common.commands import time_python, time_training, trained
from common.tables import gigabytes, heading, paragraph, row
from scipy.ndimage import binary_fill_holes
from scipy.spatial import KDTree

from impasto import ExportOptions, api
from impasto.core.camera import Array
from impasto.core.files.sidecar import sidecar_of
from impasto.run.viewing.opened import OpenedScene

HELD_OUT = 10  # one point in so many
GRID = 600


def without_a_tenth(scene: Path, copy: Path) -> tuple[Array, Array]:
    """Writes that capture. Returns all the points, and how many photos each was found in."""
    model = pycolmap.Reconstruction(next(scene.glob("sparse/**/cameras.*")).parent)
    ids = sorted(model.points3D)
    table = np.array([[*model.points3D[i].xyz, model.points3D[i].track.length()] for i in ids])
    if not copy.exists():
        for number in ids[::HELD_OUT]:
            model.delete_point3D(number)
        (copy / "sparse" / "0").mkdir(parents=True)
        model.write(copy / "sparse" / "0")
        (copy / "images").symlink_to((scene / "images").resolve())
    return table[:, :3], table[:, 3]


def triangles_of(glb: Path) -> Array:
    """[F, 3, 3], in the capture's coordinates."""
    corners = trimesh.load(glb, force="mesh", process=False).triangles * [-1, -1, 1]
    if not sidecar_of(glb).exists():
        return corners
    back = json.loads(sidecar_of(glb).read_text())
    return back.get("scale", 1) * corners @ np.transpose(back["rotation"]) + back["offset"]


def distances(points: Array, triangles: Array) -> Array:
    """To the nearest of the triangles whose centres are nearest, so never too little."""
    near = KDTree(triangles.mean(axis=1)).query(points, 100)[1]
    found = (trimesh.triangles.closest_point(triangles[rows], points) for rows in near.T)
    return np.nanmin([np.linalg.norm(closest - points, axis=1) for closest in found], axis=0)


def holes(opened: OpenedScene, points: Array, triangles: Array) -> tuple[float, float]:
    """From above, the shares of the ground in three training photos that have no triangle: in
    holes, and beyond the mesh's rim."""
    axes = opened.framing.axes()
    points, triangles = ((own - opened.origin) @ axes.T for own in (points, triangles))
    low, high = np.quantile(points[:, :2], [0.001, 0.999], axis=0)
    step, covered = (high - low) / GRID, np.zeros((GRID, GRID), np.uint8)
    for corners in np.rint(16 * (triangles[..., :2] - low) / step).astype(np.int32):
        cv2.fillConvexPoly(covered, corners, (1,), shift=4)
    spots = low + step * np.indices((GRID, GRID))[::-1].reshape(2, -1).T
    heights = np.median(points[KDTree(points[:, :2]).query(spots, 9)[1], 2], axis=1)
    ground = np.column_stack([spots, heights]) @ axes
    seen = sum(camera.pixels_of(ground)[2].astype(int) for camera in opened.sample_cameras()) >= 3
    within = binary_fill_holes(covered).ravel()[seen]
    return (within & (covered.ravel()[seen] == 0)).mean(), 1 - within.mean()


def main(
    scene: tyro.conf.Positional[Path],
    runs: Path,
    budget: float = 120,
    faces: int = 200_000,
    detail: int = ExportOptions.mesh_detail,
    ordinary: bool = False,
    survey: bool = False,
    steps: int = 3000,
    seeds: int = 0,
) -> None:
    """Benchmark meshes, with every eighth photo and every tenth point held out.

    Args:
        scene: A capture with a COLMAP model.
        runs: A folder to keep the runs and meshes in, or that holds them already.
        budget: Seconds for the run that is meshed. With 0, none is.
        faces: Of its mesh.
        detail: Its --mesh-detail.
        ordinary: Mesh a run without --surface.
        survey: The scene is ground that is seen from above, whose holes are to be counted.
        steps: Of the runs that compare PSNR and time with and without --surface.
        seeds: How many pairs of those to train.
    """
    capture, run = runs / "capture", runs / ("ordinary" if ordinary else "surface")
    points, photos = without_a_tenth(scene, capture)
    if budget:
        trained(capture, run, "--time-budget", budget, *["--surface"] * (not ordinary))
        flags = (
            "--mesh",
            "--texture",
            "--faces",
            str(faces),
            "--mesh-detail",
            str(detail),
            "--overwrite",
        )
        cost = time_python("-m", "impasto", "export", run, glb := run.with_suffix(".glb"), *flags)
        triangles = triangles_of(glb)
        paragraph(
            f"Exporting {len(triangles):,} textured faces takes {cost.seconds:.0f} s, and peaks at "
            f"{gigabytes(cost.peak_bytes)}."
        )
        gaps, held = distances(points, triangles), np.arange(len(points)) % HELD_OUT == 0
        groups = {"All": photos >= 0, "Held out": held, "In three photos or more": photos > 2}
        groups["Held out, and in three"] = held & (photos > 2)
        heading("Points", "Count", "Median distance from the mesh", "Nine tenths are within")
        for name, rows in ((name, rows) for name, rows in groups.items() if rows.any()):
            median, most = np.quantile(gaps[rows], [0.5, 0.9])
            row(name, f"{rows.sum():,}", f"{median:.3f}", f"{most:.3f}")
        if survey:
            within, beyond = holes(OpenedScene.open(run), points, triangles)
            paragraph(
                f"Of the ground in three photos, {within:.3%} is holes in the mesh, and "
                f"{beyond:.1%} lies beyond its rim."
            )
    results: dict[str, list[tuple[float, float]]] = {"--no-surface": [], "--surface": []}
    for seed in range(seeds):
        for flag, own in results.items():
            fixed = "--overwrite", "--steps", str(steps), "--seed", str(seed), flag
            seconds = time_training(scene, runs / "fixed", *fixed).seconds
            own.append((api.evaluate(runs / "fixed", lpips=False).psnr, seconds))
    if seeds:
        heading(f"{steps:,} steps", "PSNR", "Took")
        for flag, own in results.items():
            psnr, seconds = map(fmean, zip(*own, strict=True))
            row(f"`{flag}`", f"{psnr:.2f} dB", f"{seconds:.1f} s")


if __name__ == "__main__":
    tyro.cli(main)
