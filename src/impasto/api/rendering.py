"""`impasto render`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
from torch import Tensor

from impasto.core.camera import distinct_poses
from impasto.core.errors import ImpastoError
from impasto.core.options import BackendName, DeviceName, SpzAxes, UpName, VideoOptions
from impasto.core.protocols import RenderOptions
from impasto.core.timing import TimeRange, moves, playing_seconds, range_of, time_at
from impasto.export.camera_path import (
    FPS,
    LONGEST_SIDE,
    MOST_FRAMES,
    SECONDS,
    SIZE,
    CameraPath,
    path_through,
    read_path,
)
from impasto.export.default_path import default_path
from impasto.ops.backend import choose_device
from impasto.train.events import Listener, Working, ignore, notifier
from impasto.train.planning import parse_colour
from impasto.train.subject import Subject


@dataclass(frozen=True)
class Rendered:
    path: Path
    frames: int
    width: int
    height: int
    fps: float


def render(
    source: str | PathLike[str],
    out: str | PathLike[str],
    options: VideoOptions | None = None,
    *,
    up: UpName | None = None,
    spz_axes: SpzAxes = "rub",
    device: DeviceName = "auto",
    backend: BackendName = "auto",
    overwrite: bool = False,
    listener: Listener = ignore,
) -> Rendered:
    """Render a flight through a run or a splat file, to an .mp4 file or a folder of PNG frames."""
    from impasto.export import video  # it brings PyAV, which other commands should not wait for

    target, options = Path(out), options or VideoOptions()
    video.check_target(target, overwrite=overwrite)
    subject = Subject.open(Path(source), choose_device(device), backend, up, spz_axes)
    scene = subject.scene_to_use(options.trim, notifier(listener))
    colour = subject.background if options.background is None else parse_colour(options.background)
    if options.time is not None:
        subject.check_time(options.time)
    path = _in_time(_path_for(subject, options, listener), scene.time_range, options)
    first = path.cameras[0]
    scale = (options.resolution or max(first.width, first.height)) / max(first.width, first.height)
    step = 2 if video.is_video(target) else 1  # H.264 stores colour for pixels two by two
    width, height = (
        step * max(1, round(scale * side / step)) for side in (first.width, first.height)
    )
    if max(width, height) > LONGEST_SIDE:
        raise ImpastoError(f"--resolution is {options.resolution}. Use {LONGEST_SIDE} or less.")

    def images() -> Iterator[Tensor]:
        for done, camera in enumerate(path.cameras, start=1):
            yield scene.render(camera.resized(width, height), RenderOptions(colour)).colour
            listener(Working("Rendering", done / len(path.cameras)))

    if video.is_video(target):
        video.write_video(target, images(), (width, height), path.fps)
    else:
        video.write_frames(target, images())
    return Rendered(target, len(path.cameras), width, height, path.fps)


def _path_for(subject: Subject, options: VideoOptions, listener: Listener) -> CameraPath:
    if options.path is None:
        fps = options.fps or FPS
        times = subject.scene().time_range
        usual = playing_seconds(times) if moves(times) and options.time is None else SECONDS
        frames = _frame_count(options.seconds or usual, fps)
        cameras = [] if subject.run is None else distinct_poses(subject.onlookers())
        tall = 2 * sum(camera.height > camera.width for camera in cameras) > len(cameras)
        size = SIZE[::-1] if tall else SIZE
        return default_path(subject.framing, subject.layout, cameras, frames, fps, size)
    applied = subject.run and subject.run.manifest.applied_transform
    path = read_path(
        Path(options.path),
        subject.origin,
        None if applied is None else np.array(applied),
        notifier(listener),
    )
    fps, first = options.fps or path.fps, path.cameras[0]
    frames = _frame_count(options.seconds or len(path.cameras) / path.fps, fps)
    if frames == len(path.cameras) or len(path.cameras) == 1:
        return CameraPath([*path.cameras] * (frames // len(path.cameras)), fps)
    return path_through(path.cameras, frames, fps, (first.width, first.height), loop=False)


def _in_time(path: CameraPath, time_range: TimeRange, options: VideoOptions) -> CameraPath:
    """Time follows the path's own, if that changes, and otherwise runs from first to last."""
    cameras, shares = path.cameras, np.linspace(0, 1, len(path.cameras)).tolist()
    if options.path is not None and moves(range_of(cameras)):
        shares = [camera.time for camera in cameras]
    times = [time_at(time_range, s) if options.time is None else options.time for s in shares]
    if options.still_camera:
        cameras = [cameras[0]] * len(cameras)
    return CameraPath([replace(c, time=t) for c, t in zip(cameras, times, strict=True)], path.fps)


def _frame_count(seconds: float, fps: float) -> int:
    if seconds * fps > MOST_FRAMES:
        raise ImpastoError(f"That is over {MOST_FRAMES:,} frames. Lower --seconds or --fps.")
    return max(1, round(seconds * fps))
