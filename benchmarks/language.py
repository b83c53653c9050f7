"""The language field: how well a click selects, and what a query and embedding cost.

    python benchmarks/language.py demo --runs FOLDER [--encoder NAME]
    python benchmarks/language.py cost RUN

It needs the language extra, and downloads models. docs/performance.md explains each figure.
"""

import shutil
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import fmean, median

import numpy as np
import torch
import tyro
from common.commands import time_python, trained
from common.demos import capture_of
from common.tables import gigabytes, heading, paragraph, row
from scipy.ndimage import distance_transform_edt

from impasto import Camera, EmbedOptions, RenderOptions
from impasto.core.arrays.codes import Codes
from impasto.core.protocols import MASK
from impasto.demo.still_life import still_life
from impasto.demo.tracer import first_hits
from impasto.run.folder import LANGUAGE_CACHE
from impasto.run.viewing.highlights import heat_map
from impasto.run.viewing.opened import OpenedScene
from impasto.run.viewing.search import Search

# In the order of the ray tracer's bodies. The names are model-labelled.
NAMES = ["vase", "bowl", "orange", "apple", "orange", "book", "book", "marble ball", "pear", "plum",
         "striped ring", "apple", "wooden table"]  # fmt: skip
ABSENT = [
    "dog",
    "bicycle",
    "red chair",
    "laptop",
    "shoe",
    "guitar",
    "car",
    "banana",
    "clock",
    "cat",
]
DENSE = 512


def object_ids(camera: Camera) -> np.ndarray:
    pixels = np.indices((camera.height, camera.width))[::-1].reshape(2, -1).T + 0.5
    directions = camera.rays_through(pixels).T
    directions = (directions / np.linalg.norm(directions, axis=0)).astype(np.float32)
    origins = np.broadcast_to(camera.eye[:, None].astype(np.float32), directions.shape)
    hits = first_hits(still_life(), origins, directions, np.full(len(pixels), 20, np.float32))
    return hits.bodies.reshape(camera.height, camera.width)


def demo(runs: Path, encoder: str = EmbedOptions.encoder) -> None:
    """Click once on each object, in the middle of its largest showing in a held-out view, and
    score the mask on all the held-out views."""
    run = trained(capture_of(Path("demo"), runs), runs / "demo-embedded", "--steps", 2000)
    shutil.rmtree(run / LANGUAGE_CACHE, ignore_errors=True)  # or its masks would cost nothing
    flags = "--encoder", encoder, "--device", "cpu", "--overwrite"
    spent = time_python("-m", "impasto", "embed", run, *flags)
    paragraph(f"`embed` takes {spent.seconds:.0f} s, and peaks at {gigabytes(spent.peak_bytes)}.")
    opened = OpenedScene.open(run)
    search = Search(opened)
    cameras = [c for index, c in enumerate(opened.cameras()) if opened.is_held_out(index)]
    ids = np.array([object_ids(camera) for camera in cameras])

    def overlap(scene, truth: np.ndarray) -> float:
        options = RenderOptions(layers=(MASK,))
        masks = np.array([scene.render(c, options).layers[MASK].numpy() for c in cameras])
        both, either = (masks & truth).sum(axis=(1, 2)), (masks | truth).sum(axis=(1, 2))
        return fmean(both[either > 0] / either[either > 0])

    scores = []
    for body in range(len(NAMES)):
        view = int((ids == body).sum(axis=(1, 2)).argmax())
        depth = distance_transform_edt(np.pad(ids[view] == body, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        scene = search.at(cameras[view], x + 0.5, y + 0.5)
        scores.append(overlap(scene, ids == body))
    heading("Query", "Found", "Mean IoU", "Worst IoU")
    row(
        f"A click on each of {len(NAMES)} objects", "", f"{fmean(scores):.2f}", f"{min(scores):.2f}"
    )
    if search.field.reads_text:
        present = {name: search.for_text(name) for name in dict.fromkeys(NAMES)}
        scores = [overlap(s, np.isin(ids, bodies_named(name))) for name, s in present.items()]
        found = sum(scene.query.found for scene in present.values())
        row(f"Their {len(present)} names", found, f"{fmean(scores):.2f}", f"{min(scores):.2f}")
        found = sum(search.for_text(name).query.found for name in ABSENT)
        row(f"{len(ABSENT)} names of things that are not there", found, "", "")


def bodies_named(name: str) -> list[int]:
    return [body for body, own in enumerate(NAMES) if own == name]


def cost(run: tyro.conf.Positional[Path]) -> None:
    """Time frames from the cameras of a run that has been embedded."""
    opened = OpenedScene.open(run)
    cameras = opened.cameras()[:: 1 + len(opened.photos) // 6]
    scene = Search(opened).at(cameras[0], cameras[0].width / 2, cameras[0].height / 2)
    kernels, count = scene.kernels, len(scene.model.means)
    every = Codes(torch.arange(DENSE, dtype=torch.int16).repeat(count, 1), torch.rand(count, DENSE))

    def dense(camera: Camera) -> Callable[[], object]:
        """Blending alone, in one pass: not projecting, gathering rows or comparing."""
        frame = scene.frame(camera)
        codes = every.of_rows(frame.rows)
        return lambda: kernels.blend_codes(frame.splats, frame.band.tiles, codes, DENSE)

    frames = {
        "Colour": lambda c: lambda: scene.render(c, RenderOptions()),
        "Colour and a query's heat map": lambda c: (
            lambda: heat_map(scene.render(c, RenderOptions(layers=(MASK,))))
        ),
        f"Blending {DENSE} dense channels, alone": dense,
    }
    times = {name: [] for name in frames}
    # The dense frames come last and alone, as each leaves the caches cold for the next.
    for names, rounds in ((list(frames)[:2], 9), (list(frames)[2:], 1)):
        for camera, name in product(cameras * rounds, names):
            draw, began = frames[name](camera), time.perf_counter()
            draw()
            times[name].append(1000 * (time.perf_counter() - began))
    heading(f"A frame of {count:,} Gaussians at {cameras[0].width}×{cameras[0].height}", "Time")
    for name, own in times.items():
        row(name, f"{median(own):.1f} ms")


if __name__ == "__main__":
    from impasto.core.system.process import tune_process

    tune_process()
    tyro.extras.subcommand_cli_from_dict({"demo": demo, "cost": cost})
