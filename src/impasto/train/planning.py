"""Settles what the user left open: length, resolution, Gaussian count and background."""

import math
import sys
from collections.abc import Callable
from pathlib import Path

import torch
from PIL import ImageColor

from impasto.core.errors import ImpastoError
from impasto.core.options import TrainOptions
from impasto.core.plan import Plan
from impasto.core.quotas import cpu_quota, memory_limit
from impasto.core.timing import moves, range_of
from impasto.core.view import Colour
from impasto.data.capture import Capture
from impasto.data.pixel_cache import MEMORY_BYTES
from impasto.train.workers import local_workers

DEFAULT_SECONDS = 300.0
LARGEST_RESOLUTION = 1600
MOST_GAUSSIANS = 3_000_000

# Effort is measured in runs of a minute on two cores, which take about this many views.
_VIEWS_A_MINUTE = 6000
_THREAD_SCALING = 0.85  # speed grows as threads to this power
_GPU_SPEED = 40  # a guess, which only sizes the defaults: the clock still ends the run
_GAUSSIANS_A_MINUTE, _MOVING_GAUSSIANS_A_MINUTE = 62_000, 50_000
_RESOLUTION_A_MINUTE = 640
# What a process needs on the CPU at its peak, a little over what docs/performance.md measures.
_BYTES_AT_REST, _BYTES_A_PIXEL, _BYTES_A_GAUSSIAN = 350_000_000, 150, 1400
_FEWEST_GAUSSIANS, _SMALLEST_RESOLUTION = 2000, 128


def choose_resolution(options: TrainOptions, device: torch.device, workers: int = 1) -> int:
    if options.resolution is not None:
        return options.resolution
    # The pixels and the steps each grow as the square root of the effort.
    side = 32 * round(_RESOLUTION_A_MINUTE / 32 * _effort(options, device, workers) ** 0.25)
    side = side if options.steps is None else LARGEST_RESOLUTION
    fitting = 32 * (math.isqrt(_spare_memory(device, workers) // 3 // _BYTES_A_PIXEL) // 32)
    return max(_SMALLEST_RESOLUTION, min(side, fitting, LARGEST_RESOLUTION))


def memory_for_photos(workers: int) -> int:
    return min(MEMORY_BYTES, memory_limit() // local_workers(workers) // 8)


def make_plan(
    options: TrainOptions,
    capture: Capture,
    device: torch.device,
    init_count: int = 0,
    workers: int = 1,
    notify: Callable[[str], None] = lambda text: None,
) -> Plan:
    """With --steps, nothing here depends on the machine, unless that is short of memory."""
    resolution = choose_resolution(options, device, workers)
    usual = "white" if capture.has_alpha else "black"
    seconds = options.time_budget or DEFAULT_SECONDS if options.steps is None else None
    background = parse_colour(options.background or usual)
    if options.method == "nerf":
        return Plan(options.steps, seconds, resolution, 0, background, options.boxes or workers)
    cameras = [photo.camera.within(resolution) for photo in capture.train]
    pixels = [camera.width * camera.height for camera in cameras]
    # More than a Gaussian for every 40 pixels of all the photos only memorises them.
    most = MOST_GAUSSIANS * (workers if options.steps is None else 1)
    a_minute = _MOVING_GAUSSIANS_A_MINUTE if options.method == "dynamic" else _GAUSSIANS_A_MINUTE
    suitable = min(a_minute * _effort(options, device, workers) ** 0.6, sum(pixels) / 40, most)
    wanted = max(1000 * round(suitable / 1000), _FEWEST_GAUSSIANS, init_count)
    spare = _spare_memory(device, workers) - _BYTES_A_PIXEL * max(pixels)
    room = max(_FEWEST_GAUSSIANS, workers * spare // _BYTES_A_GAUSSIAN // 1000 * 1000)
    if (options.max_gaussians or wanted) > room:
        advice = "Lower --max-gaussians" if options.max_gaussians else "The plan keeps to that"
        notify(f"{memory_limit() / 1e9:.1f} GB of memory hold about {room:,} Gaussians. {advice}.")
    count = options.max_gaussians or min(wanted, room)
    return Plan(options.steps, seconds, resolution, count, background)


def _spare_memory(device: torch.device, workers: int) -> int:
    """A worker's, for Gaussians and images. On a GPU those are not in the host's memory."""
    if device.type != "cpu":
        return sys.maxsize
    share = memory_limit() // local_workers(workers)
    return max(0, share - _BYTES_AT_REST - memory_for_photos(workers))


def _effort(options: TrainOptions, device: torch.device, workers: int) -> float:
    if options.steps is not None:
        return options.steps * options.batch_size / _VIEWS_A_MINUTE
    cores = min(torch.get_num_threads(), cpu_quota() / local_workers(workers))
    minutes = (options.time_budget or DEFAULT_SECONDS) / 60
    speed: float = (cores / 2) ** _THREAD_SCALING if device.type == "cpu" else _GPU_SPEED
    effort: float = minutes * speed * workers**_THREAD_SCALING
    return effort


def check_background(options: TrainOptions) -> None:
    """So that a mistyped colour is refused before minutes of posing."""
    parse_colour(options.background or "black")


def check_times(capture: Capture, options: TrainOptions) -> tuple[str, ...]:
    """Refuses a dynamic run with no times, and returns a hint for a static one that has some."""
    timed = moves(range_of(photo.camera for photo in capture.train))
    if options.method == "dynamic" and not timed:
        raise has_no_times(capture.root)
    hint = "The photos have times. If anything in them moves, train with --method dynamic."
    return (hint,) if timed and options.method != "dynamic" else ()


def has_no_times(data: Path) -> ImpastoError:
    return ImpastoError(
        f"--method dynamic needs a time for each photo, and {data} has none that differ. Give one "
        'video, synchronised videos with a poses_bounds.npy, or a transforms file with a "time" in '
        "each frame."
    )


def parse_colour(name: str) -> Colour:
    try:
        red, green, blue = (min(level, 255) / 255 for level in ImageColor.getrgb(name)[:3])
    except ValueError as error:
        raise ImpastoError(
            f"--background {name!r} is not a colour. Give a name such as white, or #rrggbb."
        ) from error
    return red, green, blue
