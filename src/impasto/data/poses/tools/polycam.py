"""Polycam's raw export, which has a JSON file for each keyframe.

Poses are ARKit's: world-from-camera in metres, with +y up, for a camera with y up and z back.
"""

from pathlib import Path

import numpy as np
from msgspec import Struct

from impasto.core.camera import OPENGL_SIGNS
from impasto.data.capture import DepthMap
from impasto.data.files import PHOTO_SUFFIXES, files_under, find_file, read_json
from impasto.data.images.masks import find_mask
from impasto.data.poses.listing import TRACKED, Entry, Listing
from impasto.data.poses.tools.optics import Pinhole
from impasto.data.poses.tools.parsing import Number, Scale, Side, checked, damaged
from impasto.data.poses.tools.shots import fixed, pose_of

_MILLIMETRE = 0.001


class _Camera(Struct):
    width: Side
    height: Side
    fx: Scale
    fy: Scale
    cx: Number
    cy: Number


def read_polycam(path: Path, _root: Path) -> Listing:
    """Read the export that `path`, a keyframe's camera, belongs to."""
    keyframes = (path if len(path.parts) > 2 else path.resolve()).parent.parent
    # The corrected poses have shed ARKit's drift, so the two kinds are never mixed.
    cameras, images = keyframes / "corrected_cameras", keyframes / "corrected_images"
    notes: tuple[str, ...] = ()
    if not (files_under(cameras, (".json",)) and files_under(images)):
        cameras, images = keyframes / "cameras", keyframes / "images"
        notes = (f"{keyframes} lacks corrected cameras or images. Using ARKit's, which drift.",)
    entries = [_entry(cameras / name, images) for name in files_under(cameras, (".json",))]
    if not entries:
        raise damaged(keyframes, "corrected_images or cameras is missing", "Copy the whole export.")
    entries.sort(key=lambda entry: entry.name)
    rough = TRACKED if cameras.name == "cameras" else None
    return Listing(
        cameras, tuple(entries), warnings=notes, metres=1.0, up=(0.0, 1.0, 0.0), rough=rough
    )


def _entry(path: Path, images: Path) -> Entry:
    fields, keyframes = read_json(path), images.parent
    c = checked(fields, _Camera, path)
    keys = [f"t_{row}{column}" for row in range(3) for column in range(4)]
    cells = [checked(fields.get(key), Number, f"{path}, {key}") for key in keys]
    matrix = np.reshape(cells, (3, 4))
    photo = find_file(images, path.stem, (".jpg", *PHOTO_SUFFIXES)) or images / f"{path.stem}.jpg"
    depth, confidence = (
        find_file(keyframes / folder, f"{path.stem}.png") for folder in ("depth", "confidence")
    )
    return Entry(
        photo.name,
        photo,
        pose_of(matrix[:, :3] * OPENGL_SIGNS, matrix[:, 3], path),
        fixed(Pinhole(c.width, c.height, c.fx, c.fy, c.cx, c.cy).lens("PINHOLE")),
        find_mask(keyframes, images, photo.name) or find_mask(keyframes.parent, images, photo.name),
        depth=DepthMap(depth, confidence, _MILLIMETRE) if depth else None,
    )
