"""An orthographic picture of a scene from above, with a scale bar and a world file."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFont
from torch import Tensor
from torch.nn.functional import interpolate

from impasto.core.camera import Array, Camera
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.core.options import Selection, VideoOptions
from impasto.core.protocols import MEDIAN_DEPTH, NORMAL, RenderOptions, Scene
from impasto.core.timing import time_at
from impasto.core.trim import Box, Trim
from impasto.core.view import Colour
from impasto.export.paths.camera_path import LONGEST_SIDE
from impasto.export.pictures import DEPTH_LEVELS, Step, png_pixels, with_alpha
from impasto.export.placement import levelled
from impasto.export.surface.depth_maps import REACH, DepthMap, chosen_views
from impasto.export.surface.fusion import is_whole
from impasto.export.surface.sky import SKY_FROM
from impasto.export.target import check_absent, nothing_to_export
from impasto.run.viewing.layers import normal_picture, surface_depth
from impasto.run.viewing.opened import OpenedScene

# A camera this many sides away shifts nothing by over a 1000th of its height above the middle.
# From any further, float32 would hold its depths too coarsely.
FAR = 500
_UPRIGHT = 0.9  # a cosine
USUAL_SIDES, _COVERAGE_SIDE = (256, 4096), 384
_VIEWS, _SIDE, _STRAY, _MARGIN = 60, 128, 0.002, 0.03  # for the bounds; a share of points, of size


@dataclass(frozen=True)
class Orthophoto:
    width: int
    height: int  # without the scale bar
    pixel: Step
    level: Step | None  # of a height map
    world_file: Path


def check_target(path: Path, *, overwrite: bool) -> None:
    if path.suffix.lower() != ".png":
        raise ImpastoError(f"Cannot render --ortho to {path}: its name must end in .png.")
    check_absent([path, path.with_suffix(".pgw")], overwrite=overwrite)


def write_orthophoto(
    opened: OpenedScene, scene: Scene, path: Path, options: VideoOptions, background: Colour | None
) -> Orthophoto:
    """With no `background`, it is transparent where there is nothing."""
    if scene.gaussians() is None:
        raise ImpastoError(
            f"--ortho needs Gaussians, and {opened.name} is a radiance field. Train the capture "
            "again without --method nerf."
        )
    if (options.resolution or 0) > LONGEST_SIDE:
        raise ImpastoError(f"--resolution is {options.resolution}. Use {LONGEST_SIDE} or less.")
    time = time_at(scene.time_range, 0.5) if options.time is None else options.time
    axes = _level_axes(opened)
    low, high, finest = _bounds(opened, scene, axes, options)
    size, centre = high - low, (low + high) / 2 @ axes
    longer = size[:2].max()
    pixel = longer / (options.resolution or round(np.clip(longer / finest, *USUAL_SIDES)))
    width, height = (max(1, round(side / pixel)) for side in size[:2])
    eye, focal = centre + FAR * longer * axes[2], FAR * longer / pixel
    camera = replace(Camera.looking_at(eye, centre, axes[1], focal, width, height), time=time)
    # The crop takes away the sky. It is wider than the picture, which Gaussians reach into.
    render = scene.trimmed(Trim(Box(centre, axes, size * [1.2, 1.2, 1]))).render(
        camera,
        RenderOptions(layers=(MEDIAN_DEPTH, *[NORMAL] * (options.layer == "normal"))),
    )
    depth = surface_depth(render).cpu()
    shown = _photographed(camera, depth, opened.sample_cameras())
    scale, level = Step.of(pixel, opened), None
    if options.layer == "depth":
        level = Step.of(max(size[2] / DEPTH_LEVELS, FAR * longer * 2**-24), opened).rounded_up()
        levels = (FAR * longer + size[2] / 2 - depth) * (Step.of(1, opened).length / level.length)
        picture = Image.fromarray(
            png_pixels(torch.where(shown & (depth > 0), levels.round().clamp(1, DEPTH_LEVELS), 0))
        )
    elif options.layer == "normal":
        picture = Image.fromarray(png_pixels(normal_picture(render, camera).cpu() * shown))
    else:
        colours = with_alpha(render).cpu() * shown
        if background is not None:
            colours = torch.tensor(background).float()[:, None, None].lerp(colours[:3], colours[3])
        picture = _with_scale_bar(Image.fromarray(png_pixels(colours)), scale)
    with atomic_write(path) as file:
        picture.save(file, "PNG")
    corner = centre + pixel * np.array([1 - width, height - 1]) / 2 @ axes[:2]
    with atomic_write(world_file := path.with_suffix(".pgw")) as file:
        file.write(_world_file(opened, axes, pixel, corner))
    return Orthophoto(width, height, scale, level, world_file)


def _world_file(opened: OpenedScene, axes: Array, pixel: float, corner: Array) -> bytes:
    """ESRI's six numbers: a pixel's steps along and down, and the middle of the first. They are in
    the capture's x and y if its z is up, and otherwise along the picture's own axes."""
    to_capture = _to_capture(opened)
    axes = axes @ to_capture.T
    plan = np.eye(3)[:2] if axes[2, 2] > _UPRIGHT else axes[:2]
    vectors = pixel * axes[0], -pixel * axes[1], to_capture @ corner + opened.origin
    return "".join(f"{n:.15g}\n" for vector in vectors for n in plan @ vector).encode()


def _to_capture(opened: OpenedScene) -> Array:
    return np.eye(3) if opened.rotation is None else opened.rotation


def _level_axes(opened: OpenedScene) -> Array:
    """Rows: right, towards the top, and up. If the capture's z is up, they are its x, y and z."""
    move = levelled(_to_capture(opened) @ opened.framing.up, measured=opened.is_level)
    right, down, ahead = np.eye(3) if move is None else move.turn
    axes: Array = np.array([right, ahead, -down]) @ _to_capture(opened)
    return axes


def _bounds(
    opened: OpenedScene, scene: Scene, axes: Array, options: Selection
) -> tuple[Array, Array, float]:
    """Corners along `axes`, round what the cameras see; and the size of their pixels there."""
    cameras, distance = chosen_views(opened.sample_cameras(), _VIEWS), opened.photo_distance
    reach = distance * (SKY_FROM if is_whole(options, opened.saved_trim()) else REACH)
    maps = (DepthMap.rendered(scene, camera.within(_SIDE)) for camera in cameras)
    points = np.vstack([own.points(0, reach)[0] for own in maps]) @ axes.T
    if len(points) < 2:
        raise nothing_to_export(opened.name)
    low, high = np.quantile(points, [_STRAY, 1 - _STRAY], axis=0)
    margin = _MARGIN * (high - low).max() * np.array([1, 1, 3])
    return low - margin, high + margin, distance / float(np.median([c.fx for c in cameras]))


def _photographed(camera: Camera, depth: Tensor, cameras: Sequence[Camera]) -> Tensor:
    """bool [H, W]. Gaussians spill beyond what the photos show, in colours that nothing checked."""
    small = camera.within(_COVERAGE_SIDE)
    depths = interpolate(
        depth[None, None], (small.height, small.width), mode="nearest-exact"
    ).ravel()
    points = camera.eye + small.rays_through(small.pixel_centres()) * depths.numpy()[:, None]
    views = sum(own.pixels_of(points)[2].astype(float) for own in chosen_views(cameras, 1000))
    counts = (
        (torch.tensor(views) * (depths > 0))
        .float()
        .view(1, 1, small.height, small.width)
        .clamp(max=1)
    )
    return interpolate(counts, depth.shape, mode="bilinear")[0, 0] > 0.5


def _with_scale_bar(picture: Image.Image, pixel: Step) -> Image.Image:
    """In a strip below, so that it hides nothing and moves no pixel."""
    most, line = pixel.length * picture.width / 4, max(10, picture.width // 60)
    power = 10.0 ** math.floor(math.log10(most))
    length = max(n * power for n in (1, 2, 5) if n == 1 or n * power <= most)
    sheet = Image.new(picture.mode, (picture.width, picture.height + 2 * line), "white")
    sheet.paste(picture)
    draw, end, middle = (
        ImageDraw.Draw(sheet),
        line + round(length / pixel.length),
        picture.height + line,
    )
    draw.rectangle([line, middle - line // 5, end - 1, middle + line // 5], "black")
    text = str(replace(pixel, length=length))
    draw.text((end + line // 2, middle), text, "black", ImageFont.load_default(line), "lm")
    return sheet
