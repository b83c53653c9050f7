"""Every method through the real `impasto train`, scored by the real `impasto eval`."""

import json
import math
import sys
import tempfile
import time
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from gpu_job.part import FAILED, SHARING, Part, side_by_side
from gpu_job.processes import Failure
from gpu_job.report import table
from gpu_job.sizes import Sizes

TEST_EVERY = 8
INDEX = "scenes.json"
_IMPASTO = sys.executable, "-m", "impasto"
_SCORING = 45  # seconds that the last run must leave
_HEADINGS = "Run", "Scene", "Options", "Wall time", "Steps", "Gaussians", "PSNR", "SSIM"

_SPLATS = {
    "splat": (),
    "mcmc": ("--density", "mcmc"),
    "steep": ("--density", "steep"),
    "lm": ("--optimizer", "lm"),
    "elastic": ("--elastic",),
    "corrections": ("--exposure", "--refine-poses"),
}
_FIELDS = {"nerf": (), "compact": ("--compact",), "cells": ("--cells", "4")}
NAMES = "default", "long", *_SPLATS, "dynamic", *_FIELDS, "gsplat", "workers", "others"


@dataclass
class Run:
    name: str
    scene: dict
    options: tuple[str, ...]
    longest: float = 60  # seconds
    obstacle: str | None = None
    folder: Path | None = None  # once it is trained
    cells: list[str] = field(default_factory=lambda: ["not finished"])


def scenes_of(part: Part) -> list[dict]:
    """Those of the bundle; without one, the demo's are ray-traced once for all parts."""
    folder = part.job.scenes or part.job.scratch / "scenes"
    if part.job.scenes is None and not (folder / INDEX).exists():
        part.call(180, "scenes.pack", [], str(folder), part.sizes.demos)
    scenes = json.loads((folder / INDEX).read_bytes())
    return [{**scene, "path": str(folder / scene["name"])} for scene in scenes]


def largest_still(scenes: list[dict]) -> dict:
    still = (scene for scene in scenes if not scene["moves"])
    return max(still, key=lambda scene: scene["photos"] * scene["width"] * scene["height"])


def plan(scenes: list[dict], sizes: Sizes, gpus: int, has_gsplat: bool) -> list[Run]:
    """The weightiest come first, in case time runs out."""
    first, largest = next(s for s in scenes if not s["moves"]), largest_still(scenes)
    moving, short = next(s for s in scenes if s["moves"]), sizes.splat_run
    dynamic, nerf = (*short, "--method", "dynamic"), (*sizes.field_run, "--method", "nerf")
    if find_spec("cv2") is None:  # the bundle has no room for it; the report shows the option
        dynamic += "--set", "splat.dynamic.flow_weight=0"
    unbuilt = None if has_gsplat else "gsplat is not built"
    return [
        Run("default", first, sizes.default_run, longest=90),
        Run("long", largest, sizes.long_run, longest=230),
        *(Run(name, first, short + options) for name, options in _SPLATS.items()),
        Run("dynamic", moving, dynamic),
        *(Run(name, first, nerf + options) for name, options in _FIELDS.items()),
        Run("gsplat", first, (*short, "--backend", "gsplat"), longest=90, obstacle=unbuilt),
        Run("workers", first, (*short, "--workers", "2"), 90, "one GPU" if gpus < 2 else None),
        *(
            Run("others", scene, dynamic if scene["moves"] else short)
            for scene in scenes
            if scene not in (first, largest, moving)
        ),
    ]


def run(part: Part) -> None:
    scenes, has_gsplat = scenes_of(part), part.call(60, "gsplat_build.is_built")
    part.job.worker.close()  # so that training has the GPU to itself
    runs = plan(scenes, part.sizes, part.machine["gpus"], has_gsplat)
    runs = [each for each in runs if not part.job.only or each.name in part.job.only]
    part.report.add(
        f"Each row is one `impasto train SCENE --test-every {TEST_EVERY}` with the options shown, "
        "alone on the GPU, and then `impasto eval --json` on the held-out photos. Wall time is the "
        "whole train command, with the kernels already in their cache. Opaque photos were saved "
        "again as JPEG, at the sizes below."
    )
    sizes = [(s["name"], s["photos"], f"{s['width']}×{s['height']}") for s in scenes]
    part.report.add(table(("Scene", "Photos", "Largest"), sizes))
    place = part.report.add()

    def show() -> None:
        rows = [(r.name, r.scene["name"], _quoted(r.options), *r.cells) for r in runs]
        part.report.set(place, table(_HEADINGS, rows))

    def score(each: Run) -> None:
        with part.item(f"scoring {each.name} on {each.scene['name']}"):
            each.cells[2:] = [FAILED]
            each.cells[2:] = _score(part, each)
        show()

    # Scoring is not timed, so it waits for a batch that can run side by side.
    for batch in (runs[:2], runs[2:]):
        for each in batch:
            show()
            _train(part, each)
        show()
        side_by_side([partial(score, each) for each in batch if each.folder])


def _quoted(options: tuple[str, ...]) -> str:
    return f"`{' '.join(options)}`" if options else "none"


def _train(part: Part, each: Run) -> None:
    seconds = part.left(math.inf if part.job.only else each.longest, sparing=_SCORING)
    if each.name == "others" and seconds < each.longest / 2:
        each.obstacle = "no time was left"
    if each.obstacle:
        each.cells = [f"not run: {each.obstacle}"]
        return
    folder = part.job.scratch / "runs" / f"{each.name}-{each.scene['name']}"
    command = *_IMPASTO, "train", each.scene["path"], "--out", folder, "--test-every", TEST_EVERY
    cells, began = [FAILED], time.monotonic()
    with part.item(f"training {each.name} on {each.scene['name']}"):
        part.run([*command, *each.options], seconds)
        wall = time.monotonic() - began
        last = json.loads((folder / "metrics.jsonl").read_bytes().splitlines()[-1])
        each.folder, cells = folder, [f"{wall:.1f} s", f"{last['step']:,}", "not scored"]
    each.cells = cells


def _score(part: Part, each: Run) -> list[str]:
    command = *_IMPASTO, "eval", each.folder, "--json", "--no-sheets"
    with tempfile.TemporaryFile() as printed:
        part.run(command, part.left(90), SHARING, stdout=printed)
        printed.seek(0)
        scores = json.load(printed)
    if scores["split"] != "test" or not math.isfinite(scores["psnr"] + scores["ssim"]):
        raise Failure("it gave no finite score of held-out photos", json.dumps(scores))
    count = f"{scores['gaussians']:,}" if "gaussians" in scores else ""
    return [count, f"{scores['psnr']:.2f}", f"{scores['ssim']:.3f}"]
