"""Settles what the user left open: length, resolution, Gaussian count and background."""

from pathlib import Path

import torch
from PIL import ImageColor

from impasto.core.errors import ImpastoError
from impasto.core.options import TrainOptions
from impasto.core.plan import Plan
from impasto.core.timing import moves, range_of
from impasto.core.view import Colour
from impasto.data.capture import Capture

DEFAULT_SECONDS = 300.0
LARGEST_RESOLUTION = 1600
MOST_GAUSSIANS = 3_000_000

# Effort is measured in runs of a minute on two cores, which take about this many views.
_VIEWS_A_MINUTE = 6000
_THREAD_SCALING = 0.85  # speed grows as threads to this power
_GPU_SPEED = 40  # a guess, which only sizes the defaults: the clock still ends the run
_GAUSSIANS_A_MINUTE, _MOVING_GAUSSIANS_A_MINUTE = 62_000, 50_000
_RESOLUTION_A_MINUTE = 640


def choose_resolution(options: TrainOptions, device: torch.device, workers: int = 1) -> int:
    if options.resolution is not None or options.steps is not None:
        return options.resolution or LARGEST_RESOLUTION
    # The pixels and the steps each grow as the square root of the effort.
    side = 32 * round(_RESOLUTION_A_MINUTE / 32 * _effort(options, device, workers) ** 0.25)
    return min(LARGEST_RESOLUTION, max(side, 128))


def make_plan(
    options: TrainOptions,
    capture: Capture,
    device: torch.device,
    init_count: int = 0,
    workers: int = 1,
) -> Plan:
    """With --steps, nothing here depends on the machine."""
    effort = _effort(options, device, workers)
    resolution = choose_resolution(options, device, workers)
    cameras = [photo.camera.within(resolution) for photo in capture.train]
    pixels = sum(camera.width * camera.height for camera in cameras)
    # More than a Gaussian for every 40 pixels of all the photos only memorises them.
    most = MOST_GAUSSIANS * (workers if options.steps is None else 1)
    a_minute = _MOVING_GAUSSIANS_A_MINUTE if options.method == "dynamic" else _GAUSSIANS_A_MINUTE
    suitable = min(a_minute * effort**0.6, pixels / 40, most)
    count = options.max_gaussians or max(1000 * round(suitable / 1000), 2000, init_count)
    usual = "white" if capture.has_alpha else "black"
    seconds = options.time_budget or DEFAULT_SECONDS if options.steps is None else None
    background = parse_colour(options.background or usual)
    if options.method == "nerf":
        return Plan(options.steps, seconds, resolution, 0, background, options.boxes or workers)
    return Plan(options.steps, seconds, resolution, count, background)


def _effort(options: TrainOptions, device: torch.device, workers: int) -> float:
    if options.steps is not None:
        return options.steps * options.batch_size / _VIEWS_A_MINUTE
    cores = (torch.get_num_threads() / 2) ** _THREAD_SCALING
    minutes = (options.time_budget or DEFAULT_SECONDS) / 60
    speed: float = (cores if device.type == "cpu" else _GPU_SPEED) * workers**_THREAD_SCALING
    return minutes * speed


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
