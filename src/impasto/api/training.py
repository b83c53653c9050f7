"""`impasto train`."""

import threading
import time
from contextlib import closing
from dataclasses import dataclass, fields, replace
from os import PathLike
from pathlib import Path

import numpy as np
import torch

from impasto.core.errors import ImpastoError
from impasto.core.frame import Frame
from impasto.core.options import BackendName, DeviceName, TrainOptions, flag
from impasto.core.protocols import Method
from impasto.data.pixel_cache import PixelCache
from impasto.data.views import PhotoViews
from impasto.ops.backend import choose_device, kernels_for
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
from impasto.train.metrics import MetricsLog, require_tensorboard
from impasto.train.pictures import save_thumbnails
from impasto.train.planning import check_background, check_times, choose_resolution, make_plan
from impasto.train.resident import ResidentViews
from impasto.train.run import METRICS, TENSORBOARD, THUMBNAILS, Run, check_vacant, exclusive


@dataclass(frozen=True)
class Trained:
    folder: Path
    steps: int
    finished: bool  # false if it was stopped; `resume` carries on


def train(
    data: str | PathLike[str],
    out: str | PathLike[str],
    options: TrainOptions | None = None,
    *,
    device: DeviceName = "auto",
    backend: BackendName = "auto",
    resume: bool = False,
    overwrite: bool = False,
    tensorboard: bool = False,
    checkpoint_seconds: float = 60.0,
    listener: Listener = ignore,
    stop: threading.Event | None = None,
    began: float | None = None,
    viewer: Watcher | None = None,
) -> Trained:
    """Train the capture `data` into the run folder `out`, posing its photos first if need be.

    Setting `stop`, or Ctrl-C on the main thread, saves a checkpoint and returns. A time budget
    counts from `began`, a reading of `time.monotonic` that is by default the start of this call.
    `viewer` comes from `open_viewer`.
    """
    began = time.monotonic() if began is None else began
    folder, options, stop = Path(out), options or TrainOptions(), stop or threading.Event()
    if resume and overwrite:
        raise ImpastoError(f"--resume keeps {folder} and --overwrite replaces it. Give only one.")
    if tensorboard:
        require_tensorboard()
    if options.init is not None:
        options = replace(options, init=Path(options.init).resolve())
        if options.init == folder.resolve():
            raise ImpastoError(f"--init would replace {folder} itself. Choose another --out.")

    # All that can fail on bad input comes before the folder is touched.
    chosen = choose_device(device)
    kernels_for(chosen, backend)
    if (
        backend == "gsplat"
        and (Run.open(folder).manifest.options if resume else options).optimizer == "lm"
    ):
        raise ImpastoError("gsplat has no kernels for --optimizer lm. Leave out --backend gsplat.")
    if resume:
        run = Run.open(folder)
        _require_same_options(run, options)
        init = None if run.has_checkpoint else _read_init(run.manifest.options)
        intake = take_in_again(run, Path(data), listener)
    else:
        check_vacant(folder, overwrite=overwrite)
        check_background(options)
        init, intake = _read_init(options), take_in(Path(data), options, listener)
    began += intake.seconds_preparing
    hints = () if resume else check_times(intake.capture, options)
    for warning in intake.capture.warnings + hints:
        listener(Notice(warning))
    cache = PixelCache(notify=notifier(listener))
    resolution = run.manifest.plan.resolution if resume else choose_resolution(options, chosen)
    capture = decoded(intake.capture, resolution, cache, listener)
    intake = replace(intake, capture=capture)
    if resume:
        require_same_photos(run, intake)
    else:
        run = Run(folder, _describe(intake, options, init, chosen))
    manifest, origin = run.manifest, np.array(run.manifest.frame.origin)
    setup = set_up(manifest, chosen, backend)
    views, test_views = (
        PhotoViews(photos, capture.seeds, resolution=resolution, origin=origin, cache=cache)
        for photos in (capture.train, capture.test)
    )
    fresh = None if resume and run.has_checkpoint else begin(setup, views, init, listener)

    with exclusive(folder), stop_on_signal(stop):
        if fresh is None:
            method, start = restore(run, setup)
        else:
            check_vacant(folder, overwrite=overwrite or resume)
            method, start = fresh, Position()
            _write_run(run, method, views, test_views)
        if start.finished:
            listener(Notice(f"{folder} is already finished. To train it further, use --init."))
            return Trained(folder, start.step, True)

        largest = max(views.cameras, key=lambda camera: camera.width * camera.height)
        counts = len(capture.train), len(capture.test)
        listener(
            Started(
                manifest.plan,
                setup.kernels.name,
                *counts,
                largest.width,
                largest.height,
                start.step,
            )
        )
        board = folder / TENSORBOARD if tensorboard else None
        with closing(MetricsLog(folder / METRICS, start, board)) as log:
            end = fit(
                method,
                views if chosen.type == "cpu" else ResidentViews(views, chosen),
                run,
                Budget(manifest.plan, start, began),
                start,
                log=log,
                listener=listener,
                stop=stop,
                checkpoint_seconds=checkpoint_seconds,
                watcher=viewer,
            )
    if end.finished and end.step == 0:
        listener(Notice("Loading used up the time budget, so nothing was trained. Give it more."))
    return Trained(folder, end.step, end.finished)


def _read_init(options: TrainOptions) -> SplatFile | None:
    return None if options.init is None else read_splats(options.init)


def _describe(
    intake: Intake, options: TrainOptions, init: SplatFile | None, device: torch.device
) -> Manifest:
    capture = intake.capture
    return Manifest(
        options,
        make_plan(options, capture, device, 0 if init is None else len(init.gaussians.means)),
        Frame.around([photo.camera for photo in capture.train], capture.seeds),
        intake.given.resolve(),
        relative_to(capture.root, capture.train),
        relative_to(capture.root, capture.test),
        intake.prepared,
        capture.applied_transform,
    )


def _require_same_options(run: Run, options: TrainOptions) -> None:
    """Options left at their defaults take the run's values; any other must match it."""
    stored = run.manifest
    for field in fields(options):
        asked, kept = getattr(options, field.name), getattr(stored.options, field.name)
        if asked not in (field.default, kept):
            had = f"no {flag(field.name)}" if kept is None else f"{flag(field.name)} {kept}"
            raise ImpastoError(
                f"{run.folder} began with {had}, and --resume cannot change that. "
                f"Leave the option out, or start a new run with --init {run.folder}."
            )


def _write_run(run: Run, method: Method, train_views: PhotoViews, test_views: PhotoViews) -> None:
    Run.create(run.folder, run.manifest)
    for split, views in (("train", train_views), ("test", test_views)):
        save_thumbnails(run.folder / THUMBNAILS, split, views, run.manifest.plan.background)
    run.save_checkpoint(method.state(), Position())
