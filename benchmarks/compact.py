"""Each format's size, and what it costs in held-out quality.

    python benchmarks/compact.py SCENE [SCENE ...] --runs FOLDER

It trains whichever runs FOLDER does not hold yet. Run it with nothing else on the machine.
docs/performance.md explains each figure.
"""

import json
import multiprocessing
import tempfile
import time
from pathlib import Path
from statistics import fmean

import numpy as np
import tyro
from common.commands import TEST_EVERY, time_python, trained
from common.scenes import split_to

from impasto import ExportOptions, api
from impasto.core.protocols import Scene
from impasto.core.system.process import tune_process
from impasto.data.images.pixel_cache import PixelCache
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews
from impasto.export.splat_file import SUFFIXES
from impasto.run.folder import Run
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.formats.table import read_splat_file
from impasto.train.evaluation.exposure import ExposurePredictor
from impasto.train.evaluation.scores import score_views


class Scorer:
    def __init__(self, scene: Path, run: Path) -> None:
        opened, photos = OpenedScene.open(run), read_capture(scene, TEST_EVERY).test
        self._views = PhotoViews(photos, origin=np.array(opened.origin), cache=PixelCache())
        self._background, self._exposure = opened.background, ExposurePredictor.of(Run.open(run))

    def __call__(self, scene: Scene) -> float:
        scores = score_views(scene, self._views, self._background, None, exposure=self._exposure)
        return fmean(view.psnr for view in scores)


def formats(run: Path, score: Scorer, work: Path) -> None:
    opened = OpenedScene.open(run)
    whole, bare = score(opened.scene()), api.export(run, work / "bare.ply", overwrite=True)
    print(
        "\n| File | Gaussians | Size | Times smaller | Held-out loss | Time |\n" + "|---" * 6 + "|"
    )
    cases = [(run, suffix, None) for suffix in SUFFIXES if suffix != ".html"]
    cases += [(run, ".sog", 15), (run, ".sog", 40), (run, ".spz", 40), (bare.path, ".sog", 40)]
    for source, suffix, ratio in cases:
        began, size = time.perf_counter(), ratio and str(bare.size // ratio)
        made = api.export(source, work / f"a{suffix}", ExportOptions(max_size=size), overwrite=True)
        seconds = time.perf_counter() - began
        back = read_splat_file(made.path).relative_to(opened.origin).gaussians
        loss = whole - score(opened.scene().with_model(back))
        print(
            f"| {suffix}{' --max-size' * bool(size)}{', from the PLY' * (source != run)} "
            f"| {made.gaussians:,} "
            f"| {made.size / 1e6:.2f} MB | {bare.size / made.size:.1f} "
            f"| {loss:.2f} dB | {seconds:.1f} s |",
            flush=True,
        )


def main(
    scenes: tyro.conf.Positional[list[Path]],
    runs: Path,
    budget: float = 300,
    max_gaussians: int = 150_000,
    many: int = 1_000_000,
    site: int = 0,
) -> None:
    """Benchmark small exports, with every eighth photo held out.

    Args:
        scenes: Capture folders.
        runs: A folder to keep the runs in, or that holds them already.
        budget: Seconds for each run.
        max_gaussians: The count of each run.
        many: The size of a large scene whose export is timed, as a whole command.
        site: The size of another, whose export with --site is measured.
    """
    tune_process()
    flags = ("--time-budget", str(budget), "--max-gaussians", str(max_gaussians))
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for scene in scenes:
            print(f"\n## {scene.name}")
            ordinary = trained(scene, runs / scene.name / "ordinary", *flags)
            score = Scorer(scene, ordinary)
            formats(ordinary, score, work)
        for suffix in (".spz", ".sog") if many else ():
            large = split_to(ordinary, many, work / "many.ply")
            cost = time_python("-m", "impasto", "export", large, work / f"many{suffix}")
            print(f"{many:,} Gaussians to {suffix}: {cost.seconds:.1f} s")
        if site:
            # In a process of its own, since a command's peak memory starts from its parent's.
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                large = pool.apply(split_to, (ordinary, site, work / "site.ply"))
            out = work / "site"
            cost = time_python("-m", "impasto", "export", large, out, "--site")
            last = json.loads((out / "lod-meta.json").read_bytes())["lodLevels"] - 1
            first = [*out.glob("*.*"), *out.glob("player/index.*"), *out.glob(f"{last}_*/*")]
            whole, early = (
                sum(p.stat().st_size for p in own) / 1e6 for own in (out.rglob("*.*"), first)
            )
            print(
                f"A site of {site:,}: {cost.seconds:.0f} s, {cost.peak_bytes / 1e9:.2f} GB of "
                f"memory, {whole:.1f} MB, and {early:.2f} MB up to its coarsest level"
            )


if __name__ == "__main__":
    tyro.cli(main)
