"""What depth maps add when there are few photos, and whether the scene has their scale.

    python benchmarks/depth.py SCENE

It trains on a few photos, evenly through the capture, and scores all the others between them. The
runs get those photos, their poses and their maps.
"""

import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
import torch
import tyro
from common.tables import heading, row
from PIL import Image

from impasto import RenderOptions, TrainOptions, api
from impasto.core.files.naming import natural_key
from impasto.core.view import SeedPoints
from impasto.demo.colmap_writer import write_text_model
from impasto.run.config import Config
from impasto.run.folder import Run
from impasto.splat.config import SplatConfig
from impasto.splat.sampling import Target
from impasto.train.evaluation.exposure import ExposurePredictor
from impasto.train.evaluation.scores import score_views
from impasto.train.events import ignore
from impasto.train.startup.loading import load_new_capture

NO_POINTS = SeedPoints(np.zeros((0, 3)), np.zeros((0, 3), np.uint8))
CASES = {
    "No depth": {"data.depth": False},
    "Seed points": {"splat.losses.depth_map": False},
    "Seed points and loss": {},
}


class Some:
    def __init__(self, views, indices):
        self.cameras = [views.cameras[index] for index in indices]
        self.view = lambda index: views.view(indices[index])


def sparse_points(scene: Path) -> SeedPoints:
    config = Config(splat=SplatConfig())
    return load_new_capture(scene, scene, config, ignore).capture.seeds or NO_POINTS


def written(views, points: SeedPoints, folder: Path) -> Path:
    """As a COLMAP project."""
    for part in ("images", "depths"):
        (folder / part).mkdir()
    for index, view in enumerate(views):
        depth, confidence = view.depth.numpy()
        Image.fromarray(view.pixels.permute(1, 2, 0).numpy()).save(folder / f"images/{index}.png")
        np.save(folder / f"depths/{index}.npy", np.where(confidence > 0.75, depth, 0))
    cameras = {f"{index}.png": view.camera for index, view in enumerate(views)}
    write_text_model(folder / "sparse/0", cameras, points)
    return folder


def depth_ratios(scene, views) -> torch.Tensor:
    """Of rendered depth to the map's, at every confident pixel."""
    found = []
    for view in map(views.view, range(len(views.cameras))):
        given, confidence = Target(0, view, view.camera, (0, 0, 0), 1).resample(view.depth)
        render = scene.render(view.camera, RenderOptions())
        found.append((render.depth / given)[(confidence > 0.75) & (render.alpha > 0.5)])
    return torch.cat(found)


def main(
    scene: tyro.conf.Positional[Path],
    photos: int = 12,
    steps: int = 2000,
    resolution: int = 512,
    seeds: int = 3,
    points: bool = True,
) -> None:
    """Train with and without depth.

    Args:
        scene: A posed capture with a depth map for each photo.
        photos: To train on.
        steps: The length of each run.
        resolution: The longer side of the photos, for training and for scoring.
        seeds: Runs of each case.
        points: Give the runs the capture's sparse points, which come from all its photos.
            Otherwise they triangulate their own.
    """
    every = api.load_capture(scene, resolution=resolution).train
    names = [every.view(index).name for index in range(len(every))]
    order = sorted(range(len(names)), key=lambda index: natural_key(names[index]))
    chosen = {order[place] for place in np.linspace(0, len(order) - 1, photos).round().astype(int)}
    others = [index for index in order if index not in chosen]
    held_out = Some(every, others)
    heading("Run", "PSNR", "Corrected", "SSIM", "Depth over the maps'", "Median error in depth")
    with tempfile.TemporaryDirectory() as folder:
        views = [every.view(index) for index in sorted(chosen)]
        data = written(views, sparse_points(scene) if points else NO_POINTS, Path(folder))
        for name, overrides in CASES.items():
            rows = []
            for seed in range(seeds):
                options = TrainOptions(steps=steps, resolution=resolution, seed=seed)
                out = Path(folder, ".run")
                api.train(data, out, options, overrides=overrides, device="cpu", overwrite=True)
                trained, exposure = (
                    api.load_scene(out, device="cpu"),
                    ExposurePredictor.of(Run.open(out)),
                )
                scores = score_views(trained, held_out, (0, 0, 0), None, None, exposure)
                ratios = depth_ratios(trained, held_out)
                means = [
                    fmean(getattr(s, n) for s in scores) for n in ("psnr", "psnr_corrected", "ssim")
                ]
                rows.append([*means, ratios.median(), (ratios - 1).abs().median()])
            psnr, corrected, ssim, ratio, error = np.mean(rows, axis=0)
            scored = f"{psnr:.2f} dB", f"{corrected:.2f} dB", f"{ssim:.3f}"
            row(name, *scored, f"{ratio:.3f}", f"{error:.1%}")


if __name__ == "__main__":
    tyro.cli(main)
