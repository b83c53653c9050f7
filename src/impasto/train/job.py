"""One `train` command, from its capture to its last checkpoint, as each rank sees it."""

from __future__ import annotations

import json
import os
import threading
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from impasto.core.atomic import PARTIAL_SUFFIX, atomic_write, writing
from impasto.core.errors import ImpastoError
from impasto.core.frame import Frame
from impasto.core.group import Group
from impasto.core.options import BackendName, DeviceName, TrainOptions, flag
from impasto.core.view import SeedPoints
from impasto.data.capture import Capture
from impasto.data.pixel_cache import PixelCache
from impasto.data.views import PhotoViews
from impasto.ops.backend import choose_device
from impasto.ops.setup import Setup
from impasto.splat.formats.file import SplatFile
from impasto.train.budget import Budget, Position
from impasto.train.events import Listener, Notice, Started, ignore, notifier
from impasto.train.intake import (
    Intake,
    decoded,
    relative_to,
    require_same_photos,
    take_in,
    take_in_again,
)
from impasto.train.interrupt import stop_on_signal
from impasto.train.loop import Watcher, fit
from impasto.train.manifest import Manifest
from impasto.train.methods import begin, read_splats, restore, set_up
from impasto.train.metrics import MetricsLog
from impasto.train.pictures import save_thumbnails
from impasto.train.planning import check_times, choose_resolution, make_plan
from impasto.train.resident import ResidentViews
from impasto.train.run import (
    LAUNCHERS,
    MANIFEST,
    METRICS,
    TENSORBOARD,
    THUMBNAILS,
    Run,
    check_vacant,
    exclusive,
)
from impasto.train.workers import launcher_token

_THIS_PROCESS = os.urandom(8).hex()


@dataclass(frozen=True)
class Trained:
    folder: Path
    steps: int
    finished: bool  # false if it was stopped; `resume` carries on
    rank: int = 0  # of this process, under torchrun


@dataclass(frozen=True)
class Job:
    data: Path
    folder: Path
    device: DeviceName
    backend: BackendName
    # The rest matter only to the leader, which tells the others what it has decided.
    options: TrainOptions = field(default_factory=TrainOptions)
    resume: bool = False
    overwrite: bool = False
    tensorboard: bool = False
    checkpoint_seconds: float = 60.0
    listener: Listener = ignore
    stop: threading.Event = field(default_factory=threading.Event)
    began: float = field(default_factory=time.monotonic)
    viewer: Watcher | None = None
    launchers: tuple[int, ...] = ()  # see `launcher_token`

    def to_followers(self) -> dict[str, Any]:
        paths = {"data": str(self.data), "folder": str(self.folder)}
        return paths | {"device": self.device, "backend": self.backend}

    @classmethod
    def for_followers(cls, given: dict[str, Any]) -> Job:
        return cls(Path(given["data"]), Path(given["folder"]), given["device"], given["backend"])


def _check(job: Job, workers: int) -> None:
    """Refuse what can be refused before any slow work."""
    options = job.options
    if job.resume:
        run = Run.open(job.folder)
        _require_same_options(run, options)
        options, boxes = run.manifest.options, run.manifest.plan.boxes
    else:
        check_vacant(job.folder, overwrite=job.overwrite)
        boxes = options.boxes or workers
    if job.backend == "gsplat":
        options.check_suit_gsplat()
    if workers > 1:
        options.check_suit_workers(workers, boxes)


def carry_out(job: Job, group: Group) -> Trained:
    """All that can fail on bad input comes before the folder is touched."""
    device, cache = choose_device(job.device), PixelCache(notify=notifier(job.listener))
    run, intake, init, fresh = _open(job, group, device, cache)
    manifest, capture = run.manifest, intake.capture
    setup = set_up(manifest, device, job.backend, group)
    resolution, origin = manifest.plan.resolution, np.array(manifest.frame.origin)
    views, test_views = (
        PhotoViews(photos, capture.seeds, resolution=resolution, origin=origin, cache=cache)
        for photos in (capture.train, capture.test)
    )
    method = begin(setup, views, init, job.listener) if fresh else None
    del init

    with ExitStack() as stack:
        if group.leads:
            stack.enter_context(exclusive(job.folder))
        stack.enter_context(stop_on_signal(job.stop))
        _require_shared(job.folder, group)
        if method is not None and group.leads:
            check_vacant(job.folder, overwrite=job.overwrite or job.resume)
            _write_run(run, views, test_views)
        if job.launchers:
            with atomic_write(job.folder / LAUNCHERS) as file:
                file.write(
                    json.dumps({"launchers": job.launchers, "leader": _THIS_PROCESS}).encode()
                )
        group.wait_for_all()
        if method is None:
            method, start = restore(run, setup)
        else:
            run.save_checkpoint(method.state(), start := Position(), group)
        if start.finished:
            further = " To train it further, use --init." * (manifest.options.method != "nerf")
            job.listener(Notice(f"{job.folder} is already finished.{further}"))
            return Trained(job.folder, start.step, True, group.rank)
        job.listener(_started(setup, views, capture, start))
        log = None
        if group.leads:
            board = job.folder / TENSORBOARD if job.tensorboard else None
            log = stack.enter_context(closing(MetricsLog(job.folder / METRICS, start, board)))
        # Fields draw rays on the host, and send only those.
        resident = device.type != "cpu" and manifest.options.method != "nerf"
        end = fit(
            method,
            ResidentViews(views, device) if resident else views,
            run,
            Budget(manifest.plan, start, job.began + intake.seconds_preparing, group.size),
            start,
            log=log,
            listener=job.listener,
            stop=job.stop,
            checkpoint_seconds=job.checkpoint_seconds,
            watcher=job.viewer,
            group=group,
        )
    if end.finished and end.step == 0:
        job.listener(
            Notice("Loading used up the time budget, so nothing was trained. Give it more.")
        )
    return Trained(job.folder, end.step, end.finished, group.rank)


def as_launched(job: Job, group: Group, workers: int | None = None) -> Job:
    """The job, checked. torchrun restarts one with the same words, which then mean to resume."""
    token = 0 if workers == 1 else launcher_token()
    tokens = tuple(filter(None, group.gather(torch.tensor(token)).tolist()))
    if not group.leads:
        return replace(Job.for_followers(job.to_followers()), stop=job.stop)
    job = replace(job, launchers=tokens)
    with suppress(OSError, ValueError, TypeError, KeyError):
        before = json.loads((job.folder / LAUNCHERS).read_bytes())
        if set(tokens) & set(before["launchers"]) and before["leader"] != _THIS_PROCESS:
            job = replace(job, resume=True, overwrite=False)
    _check(job, workers or group.size)
    return job


def _open(
    job: Job, group: Group, device: torch.device, cache: PixelCache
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

    if group.leads:
        run, intake = _lead_in(job, run, init_count, device, group.size, cache)
    if group.size > 1:
        described = group.announce(run and run.manifest.to_json(), patient=True)
        if not group.leads:
            run = Run(job.folder, Manifest.from_json(described))
            intake = _again(run, job.data, cache, ignore, held_out=False)
        group.wait_for_all()
        seeds = _leaders_seeds(intake.capture, group) if fresh else None
        intake = replace(intake, capture=replace(intake.capture, seeds=seeds))
    assert run is not None
    return run, intake, init, fresh


def _lead_in(
    job: Job, run: Run | None, init_count: int, device: torch.device, size: int, cache: PixelCache
) -> tuple[Run, Intake]:
    if run is not None:
        return run, _again(run, job.data, cache, job.listener, held_out=True)
    options, intake = job.options, take_in(job.data, job.options, job.listener)
    for warning in intake.capture.warnings + check_times(intake.capture, options):
        job.listener(Notice(warning))
    resolution = choose_resolution(options, device, size)
    capture = decoded(intake.capture, resolution, cache, job.listener)
    manifest = Manifest(
        options,
        make_plan(options, capture, device, init_count, size),
        Frame.around([photo.camera for photo in capture.train], capture.seeds),
        intake.given.resolve(),
        relative_to(capture.root, capture.train),
        relative_to(capture.root, capture.test),
        intake.prepared,
        capture.applied_transform,
    )
    return Run(job.folder, manifest), replace(intake, capture=capture)


def _again(
    run: Run, data: Path, cache: PixelCache, listener: Listener, *, held_out: bool
) -> Intake:
    intake = take_in_again(run, data, listener)
    for warning in intake.capture.warnings:
        listener(Notice(warning))
    capture = intake.capture if held_out else replace(intake.capture, test=())
    intake = replace(
        intake, capture=decoded(capture, run.manifest.plan.resolution, cache, listener)
    )
    require_same_photos(run, intake)
    return intake


def _leaders_seeds(capture: Capture, group: Group) -> SeedPoints | None:
    """If the leader posed the photos, it alone has their points."""
    seeds = capture.seeds if group.leads else None
    table = np.zeros((0, 6)) if seeds is None else np.hstack([seeds.positions, seeds.colours])
    count = group.total(len(table))
    table = group.sum(torch.from_numpy(table if group.leads else np.zeros((count, 6)))).numpy()
    return SeedPoints(table[:, :3], table[:, 3:].astype(np.uint8)) if count else None


def _require_shared(folder: Path, group: Group) -> None:
    """A copy of the folder on each machine would not do."""
    if group.size == 1:
        return
    mark = folder / group.announce(f".{MANIFEST}.{_THIS_PROCESS}{PARTIAL_SUFFIX}", patient=True)
    if group.leads:
        with writing(mark):
            mark.touch()
    group.wait_for_all()
    blind = group.total(not mark.exists())
    if group.leads:
        mark.unlink()
    if blind:
        raise ImpastoError(
            f"Not every worker can see {folder}. Put --out on a file system that they all share."
        )


def _require_same_options(run: Run, options: TrainOptions) -> None:
    """Options left at their defaults take the run's values; any other must match it."""
    for option in fields(options):
        asked, kept = getattr(options, option.name), getattr(run.manifest.options, option.name)
        if asked not in (option.default, kept):
            had = f"no {flag(option.name)}" if kept is None else f"{flag(option.name)} {kept}"
            start = f" with --init {run.folder}" * (run.manifest.options.method != "nerf")
            raise ImpastoError(
                f"{run.folder} began with {had}, and --resume cannot change that. "
                f"Leave the option out, or start a new run{start}."
            )


def _write_run(run: Run, train_views: PhotoViews, test_views: PhotoViews) -> None:
    Run.create(run.folder, run.manifest)
    for split, views in (("train", train_views), ("test", test_views)):
        save_thumbnails(run.folder / THUMBNAILS, split, views, run.manifest.plan.background)


def _started(setup: Setup, views: PhotoViews, capture: Capture, start: Position) -> Started:
    largest = max(views.cameras, key=lambda camera: camera.width * camera.height)
    sizes = len(capture.train), len(capture.test), largest.width, largest.height
    return Started(setup.plan, setup.kernels.name, *sizes, start.step, setup.group.size)
