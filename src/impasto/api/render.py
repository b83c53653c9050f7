"""`impasto render`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path

import numpy as np
from torch import Tensor

from impasto.api.unused import note_unused
from impasto.core.camera import Camera
from impasto.core.errors import ImpastoError
from impasto.core.framing import field_of_view
from impasto.core.options import BackendName, DeviceName, SpzAxes, UpName, VideoOptions
from impasto.core.protocols import Scene
from impasto.core.system.libraries import require
from impasto.core.timing import TimeRange, moves, playing_seconds, range_of, time_at
from impasto.core.trim import Box, Trim
from impasto.core.view import parse_colour
from impasto.export import orthophoto
from impasto.export.paths.camera_path import (
    FPS,
    LONGEST_SIDE,
    MOST_FRAMES,
    SECONDS,
    SIZE,
    CameraPath,
    camera_at,
    path_through,
)
from impasto.export.paths.flights import default_flight, turntable
from impasto.export.paths.path_reader import read_path
from impasto.export.pictures import LayerPainter, Step
from impasto.ops.backend import choose_device
from impasto.run.viewing.opened import OpenedScene
from impasto.run.viewing.reframing import NothingLeftError, contents
from impasto.run.viewing.selection import selected
from impasto.train.events import Listener, Working, ignore, notifier


@dataclass(frozen=True)
class Rendered:
    path: Path
    frames: int
    width: int
    height: int
    fps: float
    depth_step: Step | None = None  # of a level, in pictures of 16 bits
    pixel_step: Step | None = None  # of an orthographic picture
    world_file: Path | None = None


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
    """Render a flight through a run or a splat file, to a video or a folder of PNG frames.

    With `options.ortho`, it is one picture from above instead.
    """
    require("av")
    from impasto.export import video  # it brings PyAV, which other commands should not wait for

    target, options = Path(out), options or VideoOptions()
    if options.ortho:
        orthophoto.check_target(target, overwrite=overwrite)
    else:
        video.check_target(target, overwrite=overwrite, transparent=options.is_transparent)
    opened = OpenedScene.open(Path(source), choose_device(device), backend, up, spz_axes)
    note_unused(options, spz_axes, listener, source)
    name = "black" if options.is_transparent else options.background
    colour = None if name is None else parse_colour(name)
    if options.time is not None:
        opened.check_time(options.time)
    whole = opened
    opened, scene = selected(opened, options, notifier(listener))
    if options.ortho:
        behind = None if options.is_transparent else colour
        made = orthophoto.write_orthophoto(whole, scene, target, options, behind)
        return Rendered(
            target, 1, made.width, made.height, 0, made.level, made.pixel, made.world_file
        )
    if options.path is None:
        path = _default_path(opened, scene, options)
    else:
        path = _given_path(Path(options.path), opened, options)
    if path.crop is not None:
        scene = _cropped(opened, scene, path.crop, options)
    background = colour or path.background or opened.background
    path = _in_time(path, scene.time_range, options)
    width, height = _size(path.cameras[0], options, even=video.is_video(target))
    paint = LayerPainter(opened, scene, path.cameras, options, exact=not video.is_video(target))

    def images() -> Iterator[Tensor]:
        for done, camera in enumerate(path.cameras, start=1):
            yield paint(_through(camera, width, height, options), background)
            listener(Working("Rendering", done / len(path.cameras)))

    if video.is_video(target):
        video.write_video(target, images(), (width, height), path.fps, options.is_transparent)
    else:
        video.check_frames(target, len(path.cameras))
        video.write_frames(target, images())
    return Rendered(target, len(path.cameras), width, height, path.fps, paint.depth_step)


def _size(first: Camera, options: VideoOptions, *, even: bool) -> tuple[int, int]:
    """A video stores colour for pixels two by two, and so needs `even` sides."""
    longer, step = max(first.width, first.height), 2 if even else 1
    scale = (options.resolution or longer) / longer
    sides = options.sides or (scale * first.width, scale * first.height)
    width, height = (step * max(1, round(side / step)) for side in sides)
    if max(width, height) > LONGEST_SIDE:
        given = (
            f"--size is {options.size}" if options.size else f"--resolution is {options.resolution}"
        )
        raise ImpastoError(f"{given}. Use {LONGEST_SIDE} or less.")
    return width, height


def _through(camera: Camera, width: int, height: int, options: VideoOptions) -> Camera:
    if options.fov is None and options.size is None:
        return camera.resized(width, height)
    angle = field_of_view(camera) if options.fov is None else np.radians(options.fov)
    return replace(camera_at(camera.rotation, camera.eye, angle, width, height), time=camera.time)


def _default_path(opened: OpenedScene, scene: Scene, options: VideoOptions) -> CameraPath:
    fps, times, photos = options.fps or FPS, opened.scene().time_range, opened.cameras()
    usual = playing_seconds(times) if moves(times) and options.time is None else SECONDS
    frames = _frame_count(options.seconds or usual, fps)
    tall = 2 * sum(camera.height > camera.width for camera in photos) > len(photos)
    lens = opened.first_view(*(options.sides or (SIZE[::-1] if tall else SIZE)))
    if options.is_turntable:
        arc = 360 if options.arc is None else options.arc
        return turntable(opened.framing, lens, arc, options.elevation, frames, fps)
    return default_flight(opened, scene, lens, frames, fps)


def _given_path(file: Path, opened: OpenedScene, options: VideoOptions) -> CameraPath:
    path = read_path(file, opened)
    fps, cameras, first = options.fps or path.fps, path.cameras, path.cameras[0]
    frames = _frame_count(options.seconds or len(cameras) / path.fps, fps)
    if frames == len(cameras) or len(cameras) == 1:
        return replace(path, cameras=[*cameras] * (frames // len(cameras)), fps=fps)
    size = first.width, first.height
    resampled = path_through(cameras, opened.framing.up, frames, fps, size, loop=False)
    return replace(path, cameras=resampled.cameras, fps=fps)


def _cropped(opened: OpenedScene, scene: Scene, crop: Box, options: VideoOptions) -> Scene:
    left = scene.trimmed(Trim(crop))
    try:
        contents(opened, left, crop)
    except NothingLeftError as error:
        raise ImpastoError(
            f'The crop in {options.path} holds nothing of {opened.name}. Set its "crop" to null, '
            "or check that the path was made for this scene."
        ) from error
    return left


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
