"""Packs posed captures small, and so that reading them needs only Pillow and NumPy."""

import io
import json
import math
import posixpath
import re
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from gpu_job.train import INDEX
from impasto.core.camera import spread_indices
from impasto.core.errors import ImpastoError
from impasto.core.timing import moves, range_of
from impasto.core.view import SeedPoints, View
from impasto.data.capture import Capture, Photo
from impasto.data.poses.blender import TEST_FILE, TRAIN_FILE, frame_of
from impasto.data.read import read_capture
from impasto.data.sfm.job import Contents, RawPhoto
from impasto.data.views import PhotoViews
from impasto.demo.colmap_writer import write_text_model
from impasto.demo.moving_capture import make_moving_capture
from impasto.demo.still_capture import make_demo_capture

_LARGEST, _SMALLEST = 1600, 64  # pixels on the longer side
_SAMPLED = 8  # photos, to foresee the size of them all
_SEEDS_SHARE, _BYTES_A_SEED, _BYTES_A_POSE = 0.25, 60, 800


def pack(
    paths: Sequence[str], out: str, demos: Sequence[tuple[str, int, int]], room: float = math.inf
) -> list[dict]:
    """Into `room` bytes. Demo scenes stand in if no still capture is given, or no moving one."""
    captures: dict[str, Capture] = {}
    for path in map(Path, paths):
        name = re.sub(r"[^\w-]", "_", path.resolve().stem)
        captures[f"{name}-{len(captures)}" if name in captures else name] = read_capture(path)
    kinds = {_moves(capture) for capture in captures.values()}
    with tempfile.TemporaryDirectory() as scratch:
        for name, count, width in demos:
            folder, size = Path(scratch, name), {"width": width, "height": width * 3 // 4}
            if (name == "moving") in kinds:
                continue
            if name == "moving":
                make_moving_capture(folder, moments=count, **size)
            else:
                make_demo_capture(folder, views=count, **size)
            captures[f"demo-{name}"] = read_capture(folder)

        # The smallest go first, and leave what they do not need to the others.
        packed, waiting = {}, sorted(captures, key=lambda name: _pixels(captures[name]))
        for done, name in enumerate(waiting):
            folder = Path(out, name)
            packed[name] = _write(captures[name], folder, room / (len(waiting) - done))
            room -= size_of(folder)
    index = [{"name": name, **packed[name]} for name in captures]
    Path(out, INDEX).write_text(json.dumps(index, indent=1))
    return index


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def _moves(capture: Capture) -> bool:
    return moves(range_of(photo.camera for photo in capture.train))


def _pixels(capture: Capture) -> int:
    return sum(photo.camera.width * photo.camera.height for photo in capture.photos)


def _write(capture: Capture, folder: Path, room: float) -> dict:
    photos, seeds = sorted(capture.photos, key=lambda photo: photo.name), capture.seeds
    if seeds is not None:
        kept = spread_indices(
            len(seeds.positions), int(min(1e9, _SEEDS_SHARE * room / _BYTES_A_SEED))
        )
        seeds = SeedPoints(seeds.positions[kept], seeds.colours[kept])
        room -= _BYTES_A_SEED * len(kept)
    views, encoded = _shrunk(capture.root, photos, room - _BYTES_A_POSE * len(photos))

    # A folder for each of the capture's own, since those tell fixed cameras apart.
    folders = sorted({posixpath.dirname(photo.name) for photo in photos})
    cameras, held_out = {}, set()
    for number, (photo, (suffix, pixels, mask)) in enumerate(zip(photos, encoded, strict=True)):
        name = f"{folders.index(posixpath.dirname(photo.name)):03}/{number:05}{suffix}"
        cameras[name] = views.cameras[number]
        held_out |= {name} if any(photo is other for other in capture.test) else set()
        for path, content in ((f"images/{name}", pixels), (f"masks/{name}.png", mask)):
            if content:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                (folder / path).write_bytes(content)

    # Seeds go in a COLMAP model, since beside a transforms file they would be a PLY.
    if seeds is not None:
        write_text_model(folder / "sparse" / "0", cameras, seeds)
        if _moves(capture):
            timed = [RawPhoto(n, c.width, c.height, "", time=c.time) for n, c in cameras.items()]
            Contents(timed, []).write(folder)
    else:
        for file, wanted in ((TRAIN_FILE, cameras.keys() - held_out), (TEST_FILE, held_out)):
            if frames := [frame_of(f"images/{name}", cameras[name]) for name in sorted(wanted)]:
                (folder / file).write_text(json.dumps({"frames": frames}))
    largest = max(views.cameras, key=lambda camera: camera.width * camera.height)
    size = {"width": largest.width, "height": largest.height}
    return {"photos": len(photos), **size, "moves": _moves(capture)}


def _shrunk(root: Path, photos: list[Photo], room: float) -> tuple[PhotoViews, list[tuple]]:
    """The photos at about the largest size that fits, and each one's files."""
    side = min(_LARGEST, max(max(p.camera.width, p.camera.height) for p in photos))
    while True:
        views = PhotoViews(photos, resolution=side)
        for indices in (spread_indices(len(photos), _SAMPLED), range(len(photos))):
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:
                encoded = list(pool.map(lambda index, v=views: _encode(v.view(index)), indices))
            size = sum(len(pixels) + len(mask) for _, pixels, mask in encoded)
            if (size := size * len(photos) / len(encoded)) > room:
                break
        else:
            return views, encoded
        side = int(0.97 * side * math.sqrt(max(0, room) / size))
        if side < _SMALLEST:
            raise ImpastoError(
                f"{root} does not fit in the bundle even at {_SMALLEST} pixels. Give fewer scenes."
            )


def _encode(view: View) -> tuple[str, bytes, bytes]:
    """The photo's suffix and content, and its mask's content if it has one."""
    pixels, mask = io.BytesIO(), io.BytesIO()
    image = Image.fromarray(view.pixels.permute(1, 2, 0).numpy())
    if view.has_alpha:
        image.save(pixels, "PNG")
    else:
        image.save(pixels, "JPEG", quality=92, subsampling=0, optimize=True)
    if view.mask is not None:
        Image.fromarray(255 * view.mask.numpy().astype(np.uint8)).save(mask, "PNG")
    return ".png" if view.has_alpha else ".jpg", pixels.getvalue(), mask.getvalue()
