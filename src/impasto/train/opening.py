"""Gives every rank the run, new or old, and its photos. Nothing here writes to the run's folder."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from impasto.core.card import Card
from impasto.core.frame import Frame
from impasto.core.group import Group
from impasto.core.timing import moves, range_of
from impasto.core.view import SeedPoints
from impasto.data.capture import Capture
from impasto.data.pixel_cache import PixelCache
from impasto.data.views import PhotoViews
from impasto.splat.formats.file import SplatFile
from impasto.train.events import Listener, ignore, notifier
from impasto.train.init_run import InitRun, with_inherited
from impasto.train.intake import Intake, relative_to, take_in, take_in_again
from impasto.train.job import Job
from impasto.train.manifest import Manifest
from impasto.train.methods import read_splats
from impasto.train.planning import check_times, choose_resolution, make_plan
from impasto.train.run import Run
from impasto.train.screening import screened


def open_job(
    job: Job, group: Group, card: Card | None, cache: PixelCache
) -> tuple[Run, Intake, SplatFile | None, bool]:
    """The run, its capture, this rank's part of what it starts from, and whether it is to start."""
    run = Run.open(job.folder) if job.resume else None
    options = job.options if run is None else run.manifest.options
    fresh = run is None or not run.has_checkpoint
    source = str(options.init) if fresh and options.init is not None else None
    fresh, source = group.announce([fresh, source], patient=True)
    init = None if source is None else read_splats(Path(source), group)
    group.wait_for_all()
    init_count = group.total(0 if init is None else len(init.gaussians.means))

    if group.leads and run is None:
        run, intake = _new_run(job, init_count, card, group.size, cache)
    elif group.leads and run is not None:
        intake = _again(run, job.data, cache, job.listener)
    if group.size > 1:
        described = group.announce(run and run.manifest.to_json(), patient=True)
        if not group.leads:
            run = Run(job.folder, Manifest.from_json(described))
            intake = _again(run, job.data, cache, ignore)
        group.wait_for_all()
        seeds = _leaders_seeds(intake.capture, group) if fresh else None
        intake = replace(intake, capture=replace(intake.capture, seeds=seeds))
    assert run is not None
    return run, intake, init, fresh


def _new_run(
    job: Job, init_count: int, card: Card | None, size: int, cache: PixelCache
) -> tuple[Run, Intake]:
    options, notify = with_inherited(job.options), notifier(job.listener)
    intake = take_in(job.data, job.folder, options, job.listener)
    capture = intake.capture
    for warning in capture.warnings + check_times(capture, options):
        notify(warning)
    if earlier := InitRun.of(options, capture.photos):
        capture = earlier.split(capture, options, notify)
    # Poses that we computed rest on matches already, and in a moving scene photos rightly differ.
    doubtful = intake.prepared is None and not moves(range_of(p.camera for p in capture.train))
    resolution = choose_resolution(options, card, size)
    capture = screened(capture, resolution, cache, notify, check_poses=doubtful)
    manifest = Manifest(
        options,
        make_plan(options, capture, card, init_count, size, notify),
        Frame.around([photo.camera for photo in capture.train], capture.seeds),
        intake.given.resolve(),
        relative_to(capture.root, capture.train),
        relative_to(capture.root, capture.test),
        intake.prepared,
        capture.applied_transform,
    )
    return Run(job.folder, manifest), replace(intake, capture=capture)


def _again(run: Run, data: Path, cache: PixelCache, listener: Listener) -> Intake:
    intake, resolution = take_in_again(run, data, listener), run.manifest.plan.resolution
    if failures := PhotoViews(intake.capture.train, resolution=resolution, cache=cache).preload():
        raise failures[min(failures)]
    return intake


def _leaders_seeds(capture: Capture, group: Group) -> SeedPoints | None:
    """If the leader posed the photos, it alone has their points."""
    seeds = capture.seeds if group.leads else None
    table = np.zeros((0, 6)) if seeds is None else np.hstack([seeds.positions, seeds.colours])
    count = group.total(len(table))
    table = group.sum(torch.from_numpy(table if group.leads else np.zeros((count, 6)))).numpy()
    return SeedPoints(table[:, :3], table[:, 3:].astype(np.uint8)) if count else None
