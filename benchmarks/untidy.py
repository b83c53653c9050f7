"""What each part for untidy captures gains, as the loss when it alone is turned off.

    python benchmarks/untidy.py SCENE [SCENE ...] [--spoil SCENE ...]

Each SCENE is a COLMAP project of pinhole photos. docs/performance.md explains each figure.
"""

import tempfile
from pathlib import Path
from statistics import fmean

import numpy as np
import pycolmap
import torch
import tyro
from common.commands import TEST_EVERY
from common.tables import heading, row
from PIL import Image

from impasto import TrainOptions, api
from impasto.core.arrays.splats import CENTRE, DEPTH, RasterSettings
from impasto.core.system.process import tune_process
from impasto.data.read import read_capture
from impasto.ops.reference.blending import alphas_of
from impasto.run.viewing.opened import OpenedScene

PARTS = {
    "Sky and far land": ["splat.sky"],
    "Exposure": ["splat.corrections.exposure"],
    "Passers-by": ["distractors"],
    "Dropout": ["splat.dropout"],
    "Floaters and needles": ["splat.floaters", "splat.size_limits"],
}
CLEAR = 0.9  # of a point's depth
POINTS = 200  # of each view


def spoiled(scene: Path, copy: Path) -> Path:
    """Exposure wanders by half a stop each way, and every other photo has an object over it.

    Held-out photos stay as they are. The object is a patch of another photo, upside down.
    """
    (copy / "images").mkdir(parents=True)
    (copy / "sparse").symlink_to((scene / "sparse").resolve())
    capture, random = read_capture(scene, TEST_EVERY), np.random.default_rng(0)
    for photo in capture.test:
        (copy / "images" / photo.name).symlink_to(photo.path.resolve())
    photos = [np.array(Image.open(photo.path).convert("RGB")) for photo in capture.train]
    for index, photo in enumerate(capture.train):
        pixels, size = photos[index].astype(float), np.array(photos[index].shape[:2])
        if index % 2:
            patch = (size * np.sqrt(random.uniform(0.05, 0.12))).astype(int)
            top, left = random.integers(size - patch)
            other = photos[index - len(photos) // 2][::-1][: patch[0], : patch[1]]
            pixels[top : top + other.shape[0], left : left + other.shape[1]] = other
        pixels *= 2 ** (0.5 * np.sin(index) / 2.2)  # the gain is on light, and not on its encoding
        changed = Image.fromarray(pixels.clip(0, 255).round().astype(np.uint8))
        changed.save(copy / "images" / photo.name, quality=95)
    return copy


def haze(scene: Path, run: Path) -> float:
    """The share of light that is stopped well in front of the points that held-out photos saw."""
    model, opened = pycolmap.Reconstruction(scene / "sparse" / "0"), OpenedScene.open(run)
    drawn, stopped = opened.scene(), []
    for photo in read_capture(scene, TEST_EVERY).test:
        seen = model.find_image_with_name(photo.name).get_observation_points2D()
        points = np.array([model.points3D[own.point3D_id].xyz for own in seen])
        pixels, depths, _ = photo.camera.pixels_of(points[:: 1 + len(points) // POINTS])
        raster = RasterSettings(photo.camera.relative_to(np.array(opened.origin)), drawn.near, 0)
        splats = drawn.kernels.project(drawn.model, raster).splats
        offsets = torch.tensor(pixels).float()[None, :, None] - splats[:, CENTRE]
        in_front = splats[:, DEPTH] < CLEAR * torch.tensor(depths)[:, None]
        stopped += (1 - (1 - alphas_of(splats, offsets)[0] * in_front).prod(dim=1)).tolist()
    return fmean(stopped)


def main(
    scenes: list[Path],
    /,
    spoil: tuple[Path, ...] = (),
    steps: int = 1500,
    resolution: int = 512,
    gaussians: int = 30_000,
    seeds: int = 1,
) -> None:
    """Train with the defaults, without each part, and without all. Every eighth photo is held out.

    Args:
        scenes: Captures to use as they are.
        spoil: Captures to give passers-by and changes of exposure first.
        steps: The length of each run.
        resolution: The longer side of the photos, for training and for scoring.
        gaussians: The count of each run.
        seeds: Runs of each case.
    """
    tune_process()
    cases = {"Nothing": [], **PARTS, "All five": [name for own in PARTS.values() for name in own]}
    size = {"steps": steps, "resolution": resolution, "max_gaussians": gaussians}
    with tempfile.TemporaryDirectory() as folder:
        run, captures = Path(folder, "run"), {scene.name: scene for scene in scenes}
        captures |= {f"{s.name}, spoiled": spoiled(s, Path(folder, s.name)) for s in spoil}

        def scores(scene: Path, off: list[str], seed: int) -> tuple[float, float]:
            options = TrainOptions(**size, test_every=TEST_EVERY, seed=seed)
            overrides = dict.fromkeys(off)
            api.train(scene, run, options, overrides=overrides, device="cpu", overwrite=True)
            return api.evaluate(run, sheets=False, lpips=False).psnr_corrected, haze(scene, run)

        heading("Turned off", *captures)
        for name, off in cases.items():
            every = [[scores(s, off, seed) for seed in range(seeds)] for s in captures.values()]
            row(name, *("{:.2f} dB, {:.3f}".format(*means) for means in np.mean(every, axis=1)))


if __name__ == "__main__":
    tyro.cli(main)
