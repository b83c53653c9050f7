"""`impasto train`."""

import threading
import time
from contextlib import closing
from dataclasses import dataclass, fields, replace
from os import PathLike
from os.path import relpath
from pathlib import Path

import numpy as np
import torch

from impasto.core.errors import ImpastoError
from impasto.core.frame import Frame
from impasto.core.options import BackendName, DeviceName, TrainOptions, flag
from impasto.core.protocols import Method
from impasto.data.capture import Capture, Photo
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews
from impasto.ops.backend import choose_device
from impasto.splat.ply import SplatFile
from impasto.train.budget import Budget, Position
from impasto.train.events import Listener, Notice, Started, ignore
from impasto.train.interrupt import stop_on_signal
from impasto.train.loop import fit
from impasto.train.manifest import Manifest
from impasto.train.methods import begin, read_splats, restore, set_up
from impasto.train.metrics import MetricsLog, require_tensorboard
from impasto.train.pictures import save_thumbnails
from impasto.train.planning import make_plan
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
) -> Trained:
    """Train the capture in the folder `data` into the run folder `out`.

    Setting `stop`, or Ctrl-C on the main thread, saves a checkpoint and returns. A time budget
    counts from `began`, a reading of `time.monotonic` that is by default the start of this call.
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
    if resume:
        run = Run.open(folder)
        capture = _same_capture(run, Path(data), options)
        init = None if run.has_checkpoint else _read_init(run.manifest.options)
    else:
        check_vacant(folder, overwrite=overwrite)
        capture, init = read_capture(Path(data), options.test_every), _read_init(options)
        run = Run(folder, _describe(capture, options, init, chosen))
    manifest = run.manifest
    setup = set_up(manifest, chosen, backend)
    for warning in capture.warnings:
        listener(Notice(warning))
    views = _views(capture, capture.train, manifest)
    views.preload()
    fresh = None if resume and run.has_checkpoint else begin(setup, views, init, listener)

    with exclusive(folder), stop_on_signal(stop):
        if fresh is None:
            method, start = restore(run, setup)
        else:
            check_vacant(folder, overwrite=overwrite or resume)
            method, start = fresh, Position()
            _write_run(run, method, views, _views(capture, capture.test, manifest))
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
            )
    if end.finished and end.step == 0:
        listener(Notice("Loading used up the time budget, so nothing was trained. Give it more."))
    return Trained(folder, end.step, end.finished)


def _read_init(options: TrainOptions) -> SplatFile | None:
    return None if options.init is None else read_splats(options.init)


def _describe(
    capture: Capture, options: TrainOptions, init: SplatFile | None, device: torch.device
) -> Manifest:
    return Manifest(
        options,
        make_plan(options, capture, device, 0 if init is None else len(init.gaussians.means)),
        Frame.around([photo.camera for photo in capture.train], capture.seeds),
        capture.root.resolve(),
        _relative(capture, capture.train),
        _relative(capture, capture.test),
    )


def _same_capture(run: Run, data: Path, options: TrainOptions) -> Capture:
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
    capture = read_capture(data, stored.options.test_every)
    if not _same_photos(_relative(capture, capture.train), stored.train):
        raise ImpastoError(
            f"The photos or poses in {data} are not those that {run.folder} began with. "
            f"Give the same capture, or start a new run with --init {run.folder}."
        )
    return capture


def _same_photos(ours: tuple[Photo, ...], theirs: tuple[Photo, ...]) -> bool:
    """Poses read on another machine may differ in their last bits."""
    return len(ours) == len(theirs) and all(
        (a.name, a.camera.width, a.camera.height) == (b.name, b.camera.width, b.camera.height)
        and np.allclose(a.camera.camera_from_world, b.camera.camera_from_world, 1e-12, 1e-9)
        for a, b in zip(ours, theirs, strict=True)
    )


def _relative(capture: Capture, photos: tuple[Photo, ...]) -> tuple[Photo, ...]:
    return tuple(replace(p, path=Path(relpath(p.path, capture.root))) for p in photos)


def _views(capture: Capture, photos: tuple[Photo, ...], manifest: Manifest) -> PhotoViews:
    origin = np.array(manifest.frame.origin)
    return PhotoViews(photos, capture.seeds, resolution=manifest.plan.resolution, origin=origin)


def _write_run(run: Run, method: Method, train_views: PhotoViews, test_views: PhotoViews) -> None:
    Run.create(run.folder, run.manifest)
    for split, views in (("train", train_views), ("test", test_views)):
        save_thumbnails(run.folder / THUMBNAILS, split, views, run.manifest.plan.background)
    run.save_checkpoint(method.state(), Position())
