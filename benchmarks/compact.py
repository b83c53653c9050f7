"""Held-out quality against size: elastic beside pruned and direct models, and each format.

    python benchmarks/compact.py SCENE [SCENE ...] --runs FOLDER [--plot elastic.png]

For each scene it trains whichever of three runs FOLDER does not hold yet. Run it with nothing else
on the machine. docs/performance.md explains each figure.
"""

import tempfile
import time
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from statistics import fmean

import numpy as np
import tyro
from common.commands import TEST_EVERY, time_python, time_training
from common.scenes import split_to
from matplotlib.figure import Figure

from impasto import ExportOptions, api
from impasto.cli.process import tune_process
from impasto.core.protocols import KEEP, Scene
from impasto.data.images.pixel_cache import PixelCache
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews
from impasto.export.source import ExportSource
from impasto.export.splat_file import SUFFIXES
from impasto.run.folder import Run
from impasto.run.viewing.opened import OpenedScene
from impasto.train.evaluation.exposure import ExposurePredictor
from impasto.train.evaluation.scores import score_views

# On, just below and between the sizes at which an elastic model changes level.
PERCENTAGES = (
    1,
    2,
    3,
    4,
    5,
    6,
    7,
    9,
    10,
    12,
    14,
    15,
    19,
    20,
    24,
    25,
    30,
    34,
    35,
    42,
    49,
    50,
    60,
    69,
    70,
    85,
    99,
    100,
)
DIRECT_SHARE = 0.1
RATIOS = (15, 50)


@dataclass(frozen=True)
class Curves:
    elastic: list[float]
    pruned: list[float]
    direct: float


class Scorer:
    def __init__(self, scene: Path, run: Path) -> None:
        opened, photos = OpenedScene.open(run), read_capture(scene, TEST_EVERY).test
        self._views = PhotoViews(photos, origin=np.array(opened.origin), cache=PixelCache())
        self._background, self._exposure = opened.background, ExposurePredictor.of(Run.open(run))

    def __call__(self, scene: Scene) -> float:
        scores = score_views(scene, self._views, self._background, None, exposure=self._exposure)
        return fmean(view.psnr for view in scores)

    def curve(self, run: Path) -> list[float]:
        opened = OpenedScene.open(run)
        export_source = ExportSource(opened, opened.scene(), {}, upright=False)
        files = (export_source.keeping(percent / 100, 3)[0] for percent in PERCENTAGES)
        return [self(export_source.scene_of(file.gaussians)) for file in files]


def trained(scene: Path, run: Path, *flags: str) -> Path:
    if not run.exists():
        time_training(scene, run, *flags)
    return run


def elasticity(
    scene: Path, runs: Path, score: Scorer, flags: tuple[str, ...], work: Path
) -> Curves:
    count = round(DIRECT_SHARE * len(api.load_scene(runs / "ordinary").gaussians().means))
    elastic = trained(scene, runs / "elastic", *flags, "--elastic")
    direct = trained(scene, runs / "direct", *flags[:2], "--max-gaussians", str(count))
    curves = Curves(
        score.curve(elastic), score.curve(runs / "ordinary"), score(api.load_scene(direct))
    )
    print("\n| Kept | Elastic | Pruned |\n|---|---|---|")
    for row in zip(PERCENTAGES, curves.elastic, curves.pruned, strict=True):
        print("| {}% | {:.2f} | {:.2f} |".format(*row))
    fall = max(np.subtract(list(accumulate(curves.elastic, max)), curves.elastic))
    print(f"\nTrained directly with {count:,} Gaussians: {curves.direct:.2f} dB.")
    print(f"Elastic quality falls by at most {fall:.3f} dB as more is kept.")
    model, began = api.load_scene(elastic), time.perf_counter()
    model.gaussians({KEEP: 0.4})
    taken = time.perf_counter()
    api.export(elastic, work / "kept.ply", ExportOptions(keep=0.4), overwrite=True)
    exported = time.perf_counter() - taken
    print(f"A new size takes {1000 * (taken - began):.2f} ms, and exporting it {exported:.2f} s.")
    return curves


def formats(run: Path, score: Scorer, work: Path) -> None:
    whole, full = score(api.load_scene(run)), api.export(run, work / "a.ply", overwrite=True).size
    print(
        "\n| File | Gaussians | Size | Times smaller | Held-out loss | Time |\n" + "|---" * 6 + "|"
    )
    cases = [(suffix, None) for suffix in SUFFIXES if suffix != ".html"]
    for suffix, size in cases + [(".sog", str(full // ratio)) for ratio in RATIOS]:
        began = time.perf_counter()
        made = api.export(run, work / f"a{suffix}", ExportOptions(max_size=size), overwrite=True)
        seconds, loss = (
            time.perf_counter() - began,
            whole - score(OpenedScene.open(made.path).scene()),
        )
        print(
            f"| {suffix}{' --max-size' * bool(size)} | {made.gaussians:,} "
            f"| {made.size / 1e6:.2f} MB | {full / made.size:.1f} "
            f"| {loss:.2f} dB | {seconds:.1f} s |",
            flush=True,
        )


def draw(found: dict[str, Curves], path: Path) -> None:
    figure = Figure(figsize=(4.2 * len(found), 3.2), layout="constrained")
    for axes, (name, curves) in zip(
        figure.subplots(1, len(found), squeeze=False)[0], found.items(), strict=True
    ):
        axes.semilogx(PERCENTAGES, curves.elastic, label="--elastic")
        axes.semilogx(PERCENTAGES, curves.pruned, label="ordinary run, pruned")
        axes.plot(100 * DIRECT_SHARE, curves.direct, "kx", label="trained at that count")
        axes.set(title=name, xlabel="Gaussians kept", ylabel="Held-out PSNR (dB)")
        axes.set_xticks(ticks := [1, 2, 5, 10, 20, 50, 100], [f"{tick}%" for tick in ticks])
        axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(path, dpi=110)


def main(
    scenes: tyro.conf.Positional[list[Path]],
    runs: Path,
    budget: float = 300,
    max_gaussians: int = 150_000,
    many: int = 1_000_000,
    plot: Path | None = None,
) -> None:
    """Benchmark small exports, with every eighth photo held out.

    Args:
        scenes: Capture folders.
        runs: A folder to keep the runs in, or that holds them already.
        budget: Seconds for each run.
        max_gaussians: The count of the ordinary and elastic runs.
        many: The size of a large scene whose export is timed, as a whole command.
        plot: A picture to draw the curves in.
    """
    tune_process()
    found, flags = {}, ("--time-budget", str(budget), "--max-gaussians", str(max_gaussians))
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        for scene in scenes:
            print(f"\n## {scene.name}")
            ordinary = trained(scene, runs / scene.name / "ordinary", *flags)
            score = Scorer(scene, ordinary)
            found[scene.name] = elasticity(scene, runs / scene.name, score, flags, work)
            formats(ordinary, score, work)
        large = split_to(ordinary, many, work / "many.ply")
        for suffix in (".spz", ".sog"):
            cost = time_python("-m", "impasto", "export", large, work / f"many{suffix}")
            print(f"{many:,} Gaussians to {suffix}: {cost.seconds:.1f} s")
    if plot is not None:
        draw(found, plot)


if __name__ == "__main__":
    tyro.cli(main)
