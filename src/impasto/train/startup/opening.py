"""Gives every rank the run, new or old, and its photos. Nothing here writes to the run's folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from impasto.core.distributed.group import Group
from impasto.core.system.gpu import GpuInfo
from impasto.core.timing import moves, range_of
from impasto.core.view import SeedPoints
from impasto.data.capture import Capture
from impasto.data.images.pixel_cache import PixelCache
from impasto.data.views import PhotoViews
from impasto.run.folder import Run
from impasto.run.manifest import Manifest
from impasto.run.scenes import read_splats
from impasto.splat.formats.file import SplatFile
from impasto.train.config.planning import choose_resolution, planned
from impasto.train.events import Listener, ignore, notifier
from impasto.train.job import Job
from impasto.train.startup.depth import with_depth, without_depth
from impasto.train.startup.init_run import InitRun, with_inherited
from impasto.train.startup.loading import (
    LoadedCapture,
    check_times,
    load_new_capture,
    reload_capture,
)
from impasto.train.startup.locating import relative_to
from impasto.train.startup.screening import screened


def open_job(
    job: Job, group: Group, gpu: GpuInfo | None, cache: PixelCache
) -> tuple[Run, LoadedCapture, SplatFile | None, bool]:
    """The run, its capture, this rank's part of what it starts from, and whether it is to start."""
    run = Run.open(job.folder) if job.resume else None
    fresh, source = run is None or not run.has_checkpoint, None
    if fresh and group.is_leader:
        source = (job.request.config if run is None else run.config).init
    fresh, source = group.broadcast([fresh, source], patient=True)
    init = None if source is None else read_splats(Path(source), group)
    group.barrier()
    init_count = group.total(0 if init is None else len(init.gaussians.means))

    if group.is_leader and run is None:
        run, loaded = new_run(job, init_count, gpu, group.size, cache)
    elif group.is_leader and run is not None:
        loaded = _again(run, job.data, cache, job.listener)
    if group.size > 1:
        described = group.broadcast(run and run.manifest.to_json(), patient=True)
        if not group.is_leader:
            run = Run(job.folder, Manifest.from_json(described))
            loaded = _again(run, job.data, cache, ignore)
        group.barrier()
        seeds = _leaders_seeds(loaded.capture, group)
        loaded = replace(loaded, capture=replace(loaded.capture, seeds=seeds))
    assert run is not None
    return run, loaded, init, fresh


def new_run(
    job: Job, init_count: int, gpu: GpuInfo | None, size: int, cache: PixelCache
) -> tuple[Run, LoadedCapture]:
    """It is planned, and not yet written."""
    request, notify = with_inherited(job.request), notifier(job.listener)
    config = request.config
    if "lm_cache" in request.options.given() and not (config.splat and config.splat.lm):
        notify("--lm-cache does nothing without --optimizer lm.")
    loaded = load_new_capture(job.data, job.folder, config, job.listener)
    capture = loaded.capture
    for warning in capture.warnings + check_times(capture, config):
        notify(warning)
    if earlier := InitRun.of(config, capture.photos):
        capture = earlier.split(capture, config, notify)
    # Poses that we computed rest on matches already, and in a moving scene photos rightly differ.
    computed = loaded.prepared is not None or loaded.given != job.data
    doubtful = not computed and not moves(range_of(p.camera for p in capture.train))
    resolution = choose_resolution(request, gpu, size)
    offered = len(capture.photos) + loaded.left_out
    capture = screened(capture, resolution, cache, notify, check_poses=doubtful)
    if config.data.depth:
        capture = with_depth(capture, resolution, cache, notify)
    else:
        capture = without_depth(capture)
    if earlier:
        capture = earlier.with_unit(capture)
    if capture.metres is not None:
        unit = "metres" if capture.metres == 1 else f"units of {capture.metres:.4g} m"
        notify(f"The capture is in {unit}. Upright exports will be in metres.")
    manifest = Manifest(
        planned(request, capture, gpu, init_count, size, notify),
        capture.frame,
        loaded.given.resolve(),
        relative_to(capture.root, capture.train),
        relative_to(capture.root, capture.test),
        loaded.prepared,
        capture.applied_transform,
        tuple(p.source or p.parts[0].__name__ for p in request.registry.plugins),
        loaded.adjusted,
        tuple(sorted(loaded.digests - {photo.digest for photo in capture.photos})),
    )
    return Run(job.folder, manifest), replace(
        loaded, capture=capture, left_out=offered - len(capture.photos)
    )


def _again(run: Run, data: Path, cache: PixelCache, listener: Listener) -> LoadedCapture:
    loaded, resolution = reload_capture(run, data, listener), run.config.data.resolution
    if failures := PhotoViews(loaded.capture.train, resolution=resolution, cache=cache).preload():
        raise failures[min(failures)]
    return loaded


def _leaders_seeds(capture: Capture, group: Group) -> SeedPoints | None:
    """If the leader posed the photos, it alone has their points."""
    seeds = capture.seeds if group.is_leader else None
    table = np.zeros((0, 6)) if seeds is None else np.hstack([seeds.positions, seeds.colours])
    count = group.total(len(table))
    table = group.sum(torch.from_numpy(table if group.is_leader else np.zeros((count, 6)))).numpy()
    return SeedPoints(table[:, :3], table[:, 3:].astype(np.uint8)) if count else None
