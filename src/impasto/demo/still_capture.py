"""Rendering the still life into a COLMAP project."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path

import torch
from PIL import Image

from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.demo.colmap_writer import write_text_model
from impasto.demo.photograph import photograph, sample_seeds
from impasto.demo.still_life import orbit, still_life

SEED_COUNT = 6000
_BATCH_PIXELS = 250_000
_MAX_THREADS = 4  # more would only queue for the interpreter lock


def make_demo_capture(
    folder: Path, *, views: int = 64, width: int = 400, height: int = 300
) -> None:
    """Write images/ and sparse/0 under `folder`, replacing files of the same names."""
    check_size(folder, views, width, height)
    scene, cameras = still_life(), orbit(views, width, height)
    names = [f"view_{index:03}.png" for index in range(views)]
    per_batch = max(1, _BATCH_PIXELS // (width * height))
    batches = [cameras[start : start + per_batch] for start in range(0, views, per_batch)]

    pool = ThreadPoolExecutor(tracing_threads())
    try:
        images = chain.from_iterable(pool.map(partial(photograph, scene), batches))
        for name, image in zip(names, images, strict=True):
            with atomic_write(folder / "images" / name) as file:
                Image.fromarray(image).save(file, "PNG", compress_level=1)
    finally:
        pool.shutdown(cancel_futures=True)
    seeds = sample_seeds(scene, cameras, SEED_COUNT)
    write_text_model(folder / "sparse" / "0", dict(zip(names, cameras, strict=True)), seeds)


def check_size(folder: Path, views: int, width: int, height: int) -> None:
    if min(views, width, height) < 1:
        raise ImpastoError(
            f"Cannot make {views} views of {width}×{height} in {folder}. Use positive numbers."
        )


def tracing_threads() -> int:
    return min(torch.get_num_threads(), _MAX_THREADS)
