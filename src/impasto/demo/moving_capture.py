"""Rendering the moving scene into a transforms project, with one camera held out."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from impasto.core.camera import Camera
from impasto.core.files.atomic import atomic_write
from impasto.data.poses.blender import TEST_FILE, TRAIN_FILE, frame_of
from impasto.data.poses.point_cloud import write_point_cloud
from impasto.demo.moving_scene import moving_scene, rig
from impasto.demo.photograph import photograph, sample_seeds
from impasto.demo.still_capture import SEED_COUNT, check_size, tracing_threads

_POINTS = "points.ply"


def make_moving_capture(
    folder: Path, *, moments: int = 24, width: int = 320, height: int = 240
) -> None:
    """Write images/ and two transforms files under `folder`, replacing files of the same names."""
    check_size(folder, moments, width, height)
    cameras, times = rig(width, height), np.linspace(0, 1, moments).tolist()

    def render_moment(moment: int) -> list[tuple[str, Camera]]:
        names = [f"images/camera_{number:02}/{moment:03}.png" for number in range(len(cameras))]
        for name, image in zip(
            names, photograph(moving_scene(times[moment]), cameras), strict=True
        ):
            with atomic_write(folder / name) as file:
                Image.fromarray(image).save(file, "PNG", compress_level=1)
        return [(n, replace(c, time=times[moment])) for n, c in zip(names, cameras, strict=True)]

    pool = ThreadPoolExecutor(tracing_threads())
    try:
        photos = list(pool.map(render_moment, range(moments)))
    finally:
        pool.shutdown(cancel_futures=True)
    write_point_cloud(folder / _POINTS, sample_seeds(moving_scene(0), cameras[1:], SEED_COUNT))
    # Readers recognise the project by its training file, so that comes last.
    for name, part in ((TEST_FILE, slice(1)), (TRAIN_FILE, slice(1, None))):
        frames = [frame_of(*photo) for moment in photos for photo in moment[part]]
        with atomic_write(folder / name) as file:
            file.write(json.dumps({"ply_file_path": _POINTS, "frames": frames}).encode())
