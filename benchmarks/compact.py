"""Each format's size, and what it costs in held-out quality.

    python benchmarks/compact.py SCENE [SCENE ...] --runs FOLDER

It trains whichever runs FOLDER does not hold yet. Run it with nothing else on the machine.
docs/performance.md explains each figure.
"""

import json
import multiprocessing
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import tyro
from common.commands import time_python, trained_for
from common.scenes import split_to
from common.scoring import Scorer
from common.tables import gigabytes, heading, paragraph, row

from impasto import ExportOptions, api
from impasto.core.system.process import tune_process
from impasto.export.splat_file import SUFFIXES
from impasto.run.viewing.opened import OpenedScene
from impasto.splat.formats.table import read_splat_file


def formats(scene: Path, run: Path, work: Path) -> dict[str, tuple[str, float]]:
    """For each export, its size and loss, and its seconds."""
    opened, score, found = OpenedScene.open(run), Scorer(scene, run), {}
    whole, bare = score(opened.scene()), api.export(run, work / "bare.ply", overwrite=True)
    cases = [(run, suffix, None) for suffix in SUFFIXES if suffix != ".html"]
    cases += [(run, ".sog", 15), (run, ".sog", 40), (bare.path, ".sog", 40)]
    for source, suffix, ratio in cases:
        began, size = time.perf_counter(), ratio and str(bare.size // ratio)
        made = api.export(source, work / f"a{suffix}", ExportOptions(max_size=size), overwrite=True)
        seconds = time.perf_counter() - began
        back = read_splat_file(made.path).relative_to(opened.origin).gaussians
        loss = whole - score(opened.scene().with_model(back))
        name = f"`{suffix}`" + f", `--max-size` a {ratio}th of the PLY" * bool(ratio)
        name += ", made from the PLY" * (source != run)
        found[name] = f"{made.size / 1e6:.2f} MB, {loss:z.2f} dB", seconds
    return found


def large_exports(run: Path, count: int, work: Path, *, with_site: bool) -> None:
    # In a process of its own, since a command's peak memory starts from its parent's.
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        large = pool.apply(split_to, (run, count, work / "many.ply"))
    heading(f"{count:,} Gaussians to", "Size", "Whole command", "Peak memory")
    outputs = {"`.spz`": "many.spz", "`.sog`": "many.sog"}
    for name, out in (outputs | {"`--site`": "site"} if with_site else outputs).items():
        flags = ["--site"] * (out == "site")
        cost = time_python("-m", "impasto", "export", large, work / out, *flags)
        files = (work / out).rglob("*.*") if flags else [work / out]
        row(name, megabytes(files), f"{cost.seconds:.0f} s", gigabytes(cost.peak_bytes))
    if not (site := work / "site").exists():
        return
    last = json.loads((site / "lod-meta.json").read_bytes())["lodLevels"] - 1
    first = [*site.glob("*.*"), *site.glob("player/index.*"), *site.glob(f"{last}_*/*")]
    paragraph(f"The site's page, its player and its coarsest level come to {megabytes(first)}.")


def megabytes(files: Iterable[Path]) -> str:
    return f"{sum(path.stat().st_size for path in files) / 1e6:.1f} MB"


def main(
    scenes: list[Path], /, runs: Path, budget: float = 60, many: int = 1_000_000, site: bool = True
) -> None:
    """Benchmark small exports, with every eighth photo held out.

    Args:
        scenes: Capture folders.
        runs: A folder to keep the runs in, or that holds them already.
        budget: Seconds for each run.
        many: The size of a large scene, split from the first, whose exports are timed.
        site: Also export that as a site, which downloads its player.
    """
    tune_process()
    made = [trained_for(budget, scene, runs) for scene in scenes]
    with tempfile.TemporaryDirectory() as folder:
        if many:
            large_exports(made[0], many, Path(folder), with_site=site)
        found = [formats(*pair, Path(folder)) for pair in zip(scenes, made, strict=True)]
    heading("Export", *(scene.name for scene in scenes), "Longest time")
    for name in found[0]:
        cells, seconds = zip(*(own[name] for own in found), strict=True)
        row(name, *cells, f"{max(seconds):.1f} s")


if __name__ == "__main__":
    tyro.cli(main)
