"""Record3D's "EXR + JPG sequence", and its .r3d once that is unzipped.

Poses are ARKit's: world-from-camera in metres, with +y up, for a camera with y up and z back.
"""

from pathlib import Path

import numpy as np
from msgspec import Struct, field

from impasto.core.camera import OPENGL_SIGNS, rotation_of
from impasto.data.capture import DepthMap
from impasto.data.files import find_file, is_file, read_json
from impasto.data.images.masks import find_mask
from impasto.data.limits import MAX_PHOTOS, require_at_most
from impasto.data.poses.listing import TRACKED, Entry, Listing, pose_from_axes
from impasto.data.poses.tools.optics import Pinhole
from impasto.data.poses.tools.parsing import Nine, Number, Scale, Side, checked, damaged
from impasto.data.poses.tools.shots import fixed

_Intrinsics = tuple[Scale, Scale, Number, Number]  # fx, fy, cx and cy


class _Metadata(Struct):
    w: Side
    h: Side
    poses: list[tuple[Number, Number, Number, Number, Number, Number, Number]]  # xyzw, position
    matrix: Nine = field(name="K")  # by columns
    per_frame: list[_Intrinsics] = field(name="perFrameIntrinsicCoeffs", default_factory=list)


def read_record3d(path: Path, _root: Path) -> Listing:
    metadata, folder = checked(read_json(path), _Metadata, path), path.parent
    count = len(metadata.poses)
    require_at_most(MAX_PHOTOS, count, "frames", path)
    if len(set(metadata.poses)) < 2:
        remedy = "Record with the LiDAR camera, or give the photos alone to have them posed."
        raise damaged(path, "the camera never moves, so it was not tracked", remedy)
    fx, fy = (checked(metadata.matrix[i], Scale, f"{path}, K") for i in (0, 4))
    lenses = metadata.per_frame or [(fx, fy, metadata.matrix[6], metadata.matrix[7])] * count
    if len(lenses) != count:
        raise damaged(path, f"it has {count} poses, but {len(lenses)} sets of intrinsics")
    images = folder / ("rgbd" if (folder / "rgbd").is_dir() else "rgb")
    entries = []
    for number, ((x, y, z, w, *eye), lens) in enumerate(zip(metadata.poses, lenses, strict=True)):
        if photo := find_file(images, str(number), (".jpg", ".jpeg", ".png")):
            axes = rotation_of(np.array([w, x, y, z])) if x or y or z or w else np.zeros((3, 3))
            entry = Entry(
                photo.name,
                photo,
                pose_from_axes(axes * OPENGL_SIGNS, np.array(eye)),
                fixed(Pinhole(metadata.w, metadata.h, *lens).lens("PINHOLE")),
                find_mask(folder, images, photo.name),
                depth=_depth(folder, number),
            )
            entries.append(entry)
    if not entries:
        raise damaged(path, f"none of its frames are in {images}", "Copy the whole export.")
    note = f"Using the {len(entries)} of Record3D's {count} frames that are in {images}."
    entries.sort(key=lambda entry: entry.name)
    notes = (note,) if len(entries) < count else ()
    return Listing(
        path, tuple(entries), warnings=notes, metres=1.0, up=(0.0, 1.0, 0.0), rough=TRACKED
    )


def _depth(folder: Path, number: int) -> DepthMap | None:
    depths = (folder / f"rgbd/{number}.depth", folder / f"depth/{number}.exr")
    depth, confidence = next(filter(is_file, depths), None), folder / f"rgbd/{number}.conf"
    return DepthMap(depth, confidence if is_file(confidence) else None, 1.0) if depth else None
