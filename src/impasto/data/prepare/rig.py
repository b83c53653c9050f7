"""Frames of several clips of one event, and a transforms project if their cameras are posed."""

import json
import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from impasto.core.camera import Camera
from impasto.core.files.atomic import atomic_write
from impasto.core.options import PrepareOptions
from impasto.data.poses.blender import LONE_FILE, frame_of
from impasto.data.poses.listing import Entry
from impasto.data.poses.llff import read_rig
from impasto.data.prepare.frames import frame_count
from impasto.data.prepare.photos import project_names, save_image
from impasto.data.prepare.remaking import frame_folders
from impasto.data.prepare.source import Source
from impasto.data.prepare.synchronising import starts_of
from impasto.data.sfm.job import IMAGES, RawPhoto, frame_name
from impasto.data.video import Video


def gather_clips(
    source: Source, project: Path, options: PrepareOptions, on_progress: Callable[[float], None]
) -> tuple[list[RawPhoto], list[str]]:
    """From when the last of them starts. One frame is in memory at a time."""
    names, videos = [file.name for file in source.videos], [Video(f.path) for f in source.videos]
    entries = [None] * len(names) if source.rig is None else read_rig(source.rig.path, names)
    starts, notes = starts_of(videos)
    seconds = max(video.seconds + start for video, start in zip(videos, starts, strict=True))
    interval = seconds / frame_count(options, seconds)
    rate = max(video.rate for video in videos)  # one grid, so that the cameras share moments
    folders = frame_folders(source)
    if source.rig is not None:
        folders = [f"{Path(name).stem}/" for name in project_names(names, [False] * len(names))]
    photos, frames = [], []
    for number, (entry, video, folder) in enumerate(zip(entries, videos, folders, strict=True)):
        if entry is not None and entry.camera_from_world is None:
            notes.append(f"Left out {entry.name}, which has no finite pose.")
            continue
        first, taken = None, -1
        for index, (clock, frame) in enumerate(video.frames()):
            first = clock if first is None else first
            time = round(round((clock - first + starts[number]) * rate) / rate, 6)
            slot = math.floor(time / interval + 1e-3) if interval > 0 else index
            if slot > taken:
                name, taken = folder + frame_name(index), slot
                picture = video.picture(frame, options.resolution)
                save_image(project / IMAGES / name, picture)
                photo = RawPhoto(name, *picture.size, device=folder, time=time)
                photos.append(replace(photo, panorama=video.is_panorama))
                if entry is not None:
                    frames.append(frame_of(f"{IMAGES}/{name}", _camera(entry, time)))
                on_progress((number + min(1.0, time / (seconds or math.inf))) / len(videos))
        if taken < 0:
            notes.append(f"Left out {names[number]}, which ends before the last clip starts.")
        if video.damaged:
            notes.append(f"Part of {names[number]} is damaged or missing, and was skipped.")
    cameras = len({photo.device for photo in photos})
    if source.rig is not None:
        with atomic_write(project / LONE_FILE) as file:
            file.write(json.dumps({"frames": frames}).encode())
    return photos, [f"Took {len(photos):,} frames from {cameras} cameras.", *notes]


def _camera(entry: Entry, time: float) -> Camera:
    assert entry.camera_from_world is not None
    lens = entry.lens_for(0, 0)
    focal, cx, cy = lens.parameters
    return Camera(entry.camera_from_world, focal, focal, cx, cy, lens.width, lens.height, time)
