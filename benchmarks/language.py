"""The language field: how well a click selects, and what a query and embedding cost.

    python benchmarks/language.py demo WORK [--encoder NAME]
    python benchmarks/language.py cost RUN [--encoder NAME]

It needs the language extra, and downloads models. docs/performance.md explains each figure.
"""

import time
from collections.abc import Callable
from itertools import product
from pathlib import Path
from statistics import fmean, median

import numpy as np
import torch
import tyro
from common.commands import time_python
from scipy.ndimage import distance_transform_edt

from impasto import Camera, EmbedOptions, RenderOptions, TrainOptions, api
from impasto.core.arrays.codes import Codes
from impasto.core.protocols import MASK
from impasto.demo.still_capture import make_demo_capture
from impasto.demo.still_life import still_life
from impasto.demo.tracer import first_hits
from impasto.run.viewing.highlights import heat_map
from impasto.run.viewing.opened import OpenedScene
from impasto.run.viewing.search import Search, is_embedded
from impasto.splat.language.segmenting import LEVELS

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


def demo(work: tyro.conf.Positional[Path], encoder: str = "facebook/dinov2-small") -> None:
    """Click once on each object, in the middle of its largest showing in a held-out view, and
    score the mask on all the held-out views. What WORK already holds is used again."""
    run = work / "run"
    if not run.exists():
        make_demo_capture(work / "capture")
        api.train(work / "capture", run, TrainOptions(steps=2000, test_every=8))
    opened = OpenedScene.open(run)
    if not is_embedded(opened) or Search(opened).field.encoder != encoder:
        api.embed(run, EmbedOptions(encoder=encoder), overwrite=True)
    search = Search(opened)
    cameras = [c for index, c in enumerate(opened.cameras()) if opened.is_held_out(index)]
    ids = np.array([object_ids(camera) for camera in cameras])

    def overlap(scene, truth: np.ndarray) -> float:
        options = RenderOptions(layers=(MASK,))
        masks = np.array([scene.render(c, options).layers[MASK].numpy() for c in cameras])
        both, either = (masks & truth).sum(axis=(1, 2)), (masks | truth).sum(axis=(1, 2))
        return fmean(both[either > 0] / either[either > 0])

    print("| Object | Level | IoU |\n|---|---|---|")
    scores = []
    for body, name in enumerate(NAMES):
        view = int((ids == body).sum(axis=(1, 2)).argmax())
        depth = distance_transform_edt(np.pad(ids[view] == body, 1))[1:-1, 1:-1]
        y, x = np.unravel_index(depth.argmax(), depth.shape)
        scene = search.at(cameras[view], x + 0.5, y + 0.5)
        scores.append(overlap(scene, ids == body))
        print(f"| {name} | {LEVELS[scene.query.level]} | {scores[-1]:.2f} |")
    print(f"| mean | | {fmean(scores):.3f} |")
    if search.field.reads_text:
        print("\n| Text | Relevancy | Found | IoU |\n|---|---|---|---|")
        for name in (*dict.fromkeys(NAMES), *ABSENT):
            scene, bodies = search.for_text(name), [n for n, own in enumerate(NAMES) if own == name]
            score = f"{overlap(scene, np.isin(ids, bodies)):.2f}" if bodies else ""
            print(f"| {name} | {scene.query.peak:.3f} | {scene.query.found} | {score} |")


def cost(run: tyro.conf.Positional[Path], encoder: str = EmbedOptions.encoder) -> None:
    """Embed RUN unless it has been, and time frames from its cameras."""
    opened = OpenedScene.open(run)
    if not is_embedded(opened):
        spent = time_python("-m", "impasto", "embed", run, "--encoder", encoder, "--device", "cpu")
        print(f"Embedding: {spent.seconds:.0f} s, {spent.peak_bytes / 1e9:.2f} GB")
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
        "colour": lambda c: lambda: scene.render(c, RenderOptions()),
        "colour and heat map": lambda c: (
            lambda: heat_map(scene.render(c, RenderOptions(layers=(MASK,))))
        ),
        f"{DENSE} dense channels": dense,
    }
    times = {name: [] for name in frames}
    # The dense frames come last and alone, as each leaves the caches cold for the next.
    for names, rounds in ((list(frames)[:2], 9), (list(frames)[2:], 1)):
        for camera, name in product(cameras * rounds, names):
            draw, began = frames[name](camera), time.perf_counter()
            draw()
            times[name].append(1000 * (time.perf_counter() - began))
    print(f"{count:,} Gaussians at {cameras[0].width}×{cameras[0].height}")
    for name, own in times.items():
        print(f"{name}: {median(own):.1f} ms")


if __name__ == "__main__":
    from impasto.core.system.process import tune_process

    tune_process()
    tyro.extras.subcommand_cli_from_dict({"demo": demo, "cost": cost})
