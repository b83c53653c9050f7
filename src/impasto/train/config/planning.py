"""Settles what the user left open: length, resolution, Gaussian count and background."""

import math
from collections.abc import Sequence
from statistics import fmean

import torch

from impasto.core.callbacks import Notify
from impasto.core.system.gpu import GpuInfo
from impasto.core.system.quotas import cpu_quota, memory_limit
from impasto.data.capture import Capture
from impasto.data.images.pixel_cache import MEMORY_BYTES
from impasto.run.config import Config
from impasto.run.nested import Settings
from impasto.train.config import gpu_memory as footprint
from impasto.train.config.core_speed import core_speed
from impasto.train.config.request import DEPTH_LOSS, Request
from impasto.train.distributed.workers import local_workers

DEFAULT_SECONDS = 300.0
LARGEST_RESOLUTION = 1600
MOST_GAUSSIANS, MOST_GAUSSIANS_ON_A_GPU = 3_000_000, 10_000_000
_SHORT_RUN, _LONG_RUN = 15_000, 30_000  # views; the second is the field's standard run

# Effort is measured in runs of a minute on two reference cores, which take about this many views.
_VIEWS_A_MINUTE = 6000
_THREAD_SCALING = 0.85  # speed grows as threads, or workers, to this power
# In a given time, more Gaussians gain more than more steps do, until steps become very few.
_GAUSSIANS_A_MINUTE, _MOVING_GAUSSIANS_A_MINUTE = 120_000, 50_000
_MOVING_SHARE_ON_A_GPU = 0.8
_COUNT_SCALING = 0.6  # the count grows as the effort to this power
_RESOLUTION_A_MINUTE, _STRIDED_RESOLUTION_A_MINUTE = 640, 800
_LEAST_EFFORT_AT_THAT_RESOLUTION = 1 / 6  # smaller images would save a strided step little
_PIXELS_A_GAUSSIAN = 40  # that are opaque, in all the photos; more Gaussians only memorise them
# Each step passes over a field's whole table, so its levels have only the rows that the photos'
# detail needs and that the run has time to fill.
_ROWS_A_PIXEL, _ROWS_A_MINUTE, _FEWEST_HASH_BITS = 1.5, 1 << 17, 14
_FIELD_STEPS_A_MINUTE = 3000
# What a process needs on the CPU at its peak, a little over what docs/performance.md measures.
_BYTES_AT_REST, _BYTES_A_PIXEL, _BYTES_A_GAUSSIAN = 350_000_000, 150, 1400
_FEWEST_GAUSSIANS, _SMALLEST_RESOLUTION = 2000, 128

_GAUSSIANS_A_LONG_RUN = 3_000_000  # on a GPU
_GPU_PIXELS_A_SECOND, _LEAST_GPU_SECONDS = 1_000_000, 15  # of all the photos, by default
# These are guesses, which only size the defaults: the clock still ends the run.
_GPU_SPEED = 0.3  # of each multiprocessor, against two cores
_GPU_SECONDS_AN_ITEM = 2e-7  # that one multiprocessor takes for a pixel or a Gaussian of a step
_LEAST_GPU_STEP = 1.5e-3  # seconds, which the host takes to launch it
_IMBALANCE = 1.1  # of the largest shard to the mean


def choose_resolution(request: Request, gpu: GpuInfo | None = None, workers: int = 1) -> int:
    """With no `gpu`, the run is on the CPU."""
    config, side = request.config, LARGEST_RESOLUTION
    if request.chose("data.resolution"):
        return config.data.resolution
    if config.steps is None and not _has_own_clock(config, gpu):
        effort, a_minute = _effort(config, gpu, workers), _RESOLUTION_A_MINUTE
        if gpu is None and config.splat is not None and config.splat.schedule.strided[1] > 0:
            effort = max(effort, min(1.0, effort / _LEAST_EFFORT_AT_THAT_RESOLUTION))
            a_minute = _STRIDED_RESOLUTION_A_MINUTE
        # The pixels and the steps each grow as the square root of the effort.
        side = 32 * round(a_minute / 32 * effort**0.25)
    if gpu is None:
        pixels = _spare_memory(workers) // 3 // _BYTES_A_PIXEL
    elif config.splat is None:  # a step takes rays, and no whole image
        pixels = side**2
    else:
        pixels = footprint.most_pixels(gpu.memory, config)
    return max(_SMALLEST_RESOLUTION, min(side, 32 * (math.isqrt(pixels) // 32), LARGEST_RESOLUTION))


def _has_own_clock(config: Config, gpu: GpuInfo | None) -> bool:
    """Whether the run's seconds are sized from its capture, and are for its steps alone."""
    return gpu is not None and config.steps is None and config.time_budget is None


def memory_for_photos(workers: int) -> int:
    return min(MEMORY_BYTES, memory_limit() // local_workers(workers) // 8)


def planned(
    request: Request,
    capture: Capture,
    gpu: GpuInfo | None = None,
    init_count: int = 0,
    workers: int = 1,
    notify: Notify = lambda text: None,
) -> Config:
    """With --steps, it depends only on whether there is a GPU, unless memory is short."""
    config, resolution = request.config, choose_resolution(request, gpu, workers)
    cameras = [photo.camera.within(resolution) for photo in capture.train]
    pixels = [camera.width * camera.height for camera in cameras]
    plan: Settings = {"data.resolution": resolution}
    if not request.chose("data.background"):
        plan["data.background"] = capture.background
    seconds = config.time_budget or DEFAULT_SECONDS if config.steps is None else None
    if _has_own_clock(config, gpu):
        suiting = max(_LEAST_GPU_SECONDS, round(sum(pixels) / _GPU_PIXELS_A_SECOND))
        seconds, plan["time_includes_loading"] = min(DEFAULT_SECONDS, float(suiting)), False
    plan["time_budget"] = seconds
    if config.splat is not None:
        # What moves needs Gaussians wherever it goes, however little of one photo it fills.
        share = 1.0 if config.method == "dynamic" else capture.opaque_share
        useful = share * sum(pixels) / _PIXELS_A_GAUSSIAN
        suitable, room, memory = _counts(config, gpu, workers, seconds, pixels, useful)
        wanted, advice = max(suitable, init_count), "The plan keeps to that"
        if request.chose("splat.max_gaussians"):
            wanted, advice = config.splat.max_gaussians or 0, "Lower --max-gaussians"
        else:
            plan["splat.max_gaussians"] = min(wanted, room)
        if wanted > room:
            notify(f"{memory} hold about {room:,} Gaussians. {advice}.")
        plan |= _depth_loss(request, capture, notify)
    if config.nerf is not None and not request.chose("nerf.boxes"):
        plan["nerf.boxes"] = workers
    if config.nerf is not None and gpu is None and not request.chose("nerf.hash_bits"):
        plan["nerf.hash_bits"] = min(config.nerf.hash_bits, _hash_bits(config, workers, pixels))
    return request.resolved(plan, on_a_gpu=gpu is not None)


def _depth_loss(request: Request, capture: Capture, notify: Notify) -> Settings:
    """It makes each step render depth, so it is on only where there are maps."""
    splat, has_maps = request.config.splat, any(photo.depth for photo in capture.train)
    assert splat is not None
    if request.chose(DEPTH_LOSS):
        if not has_maps and splat.losses["depth_map"] is not None:
            notify(f"There are no depth maps to use, so {DEPTH_LOSS} is off.")
        return {} if has_maps else {DEPTH_LOSS: None}
    if has_maps and splat.lm is not None:
        notify("With --optimizer lm, depth maps give seed points, and no loss.")
    return {DEPTH_LOSS: {}} if has_maps and splat.lm is None else {}


def room_for_photos(gpu: GpuInfo, config: Config, pixels: int, ranks: int) -> int:
    """Bytes of a GPU that the plan leaves free. The card is as it was before the run began."""
    if (most := config.plan.max_gaussians) is None:
        return 0
    gaussians = most if ranks == 1 else int(_IMBALANCE * most / ranks)
    return max(0, footprint.spare_bytes(gpu.memory, config, pixels, gaussians, ranks))


def _hash_bits(config: Config, workers: int, pixels: Sequence[int]) -> int:
    if config.steps is None:
        effort = _effort(config, None, workers)
    else:
        effort = config.steps * config.batch_size / _FIELD_STEPS_A_MINUTE
    rows = min(_ROWS_A_PIXEL * max(pixels), _ROWS_A_MINUTE * effort**_COUNT_SCALING)
    return max(_FEWEST_HASH_BITS, round(math.log2(rows)))


def _counts(
    config: Config,
    gpu: GpuInfo | None,
    workers: int,
    seconds: float | None,
    pixels: Sequence[int],
    useful: float,
) -> tuple[int, int, str]:
    """The Gaussians that suit the budget, those that fit, and the memory in words."""
    if gpu is None:
        suitable = _count_on_the_cpu(config, workers)
        room = workers * (_spare_memory(workers) - _BYTES_A_PIXEL * max(pixels))
        room //= _BYTES_A_GAUSSIAN
        memory = f"{memory_limit() / 1e9:.1f} GB of memory"
    else:
        room = footprint.most_gaussians(gpu.memory, config, max(pixels), workers)
        room = room if workers == 1 else int(room * workers / _IMBALANCE)
        suitable = _count_on_a_gpu(config, gpu, workers, seconds, pixels, min(room, useful))
        memory = f"{workers * gpu.memory / 1e9:.1f} GB of free GPU memory"
    suitable = 1000 * round(min(suitable, useful) / 1000)
    return max(_FEWEST_GAUSSIANS, suitable), max(_FEWEST_GAUSSIANS, room // 1000 * 1000), memory


def _count_on_the_cpu(config: Config, workers: int) -> float:
    if config.steps is None:
        effort, most = _effort(config, None, workers), MOST_GAUSSIANS * workers
    else:
        views, most = config.steps * config.batch_size, MOST_GAUSSIANS
        # A long run gets what one by the clock would, whose views are the root of its effort.
        power = 1 + min(1.0, math.log(max(1.0, views / _SHORT_RUN), _LONG_RUN / _SHORT_RUN))
        effort = (views / _VIEWS_A_MINUTE) ** power
    a_minute = _MOVING_GAUSSIANS_A_MINUTE if config.method == "dynamic" else _GAUSSIANS_A_MINUTE
    count: float = a_minute * effort**_COUNT_SCALING
    return min(count, most)


def _count_on_a_gpu(
    config: Config,
    gpu: GpuInfo,
    workers: int,
    seconds: float | None,
    pixels: Sequence[int],
    most: float,
) -> float:
    """By the clock, the count and the views depend on each other, and a few rounds settle them."""
    share = _MOVING_SHARE_ON_A_GPU if config.method == "dynamic" else 1

    def suiting(views: float) -> float:
        count: float = share * _GAUSSIANS_A_LONG_RUN * (views / _LONG_RUN) ** _COUNT_SCALING
        return min(count, MOST_GAUSSIANS_ON_A_GPU * (1 if seconds is None else workers))

    views = float((config.steps or _LONG_RUN) * config.batch_size)
    if seconds is not None:
        pace = _GPU_SECONDS_AN_ITEM / gpu.processors / workers**_THREAD_SCALING
        for _ in range(10):
            count = config.plan.max_gaussians or min(suiting(views), most)
            views = seconds / max(_LEAST_GPU_STEP, pace * (fmean(pixels) + count))
    return suiting(views)


def _spare_memory(workers: int) -> int:
    """A worker's on the CPU, for Gaussians and images."""
    share = memory_limit() // local_workers(workers)
    return max(0, share - _BYTES_AT_REST - memory_for_photos(workers))


def _effort(config: Config, gpu: GpuInfo | None, workers: int) -> float:
    """Of a run by the clock."""
    cores = min(torch.get_num_threads(), cpu_quota() / local_workers(workers))
    minutes = (config.time_budget or DEFAULT_SECONDS) / 60
    speed = (
        core_speed() * (cores / 2) ** _THREAD_SCALING
        if gpu is None
        else _GPU_SPEED * gpu.processors
    )
    effort: float = minutes * speed * workers**_THREAD_SCALING
    return effort
