"""`impasto train`."""

import threading
import time
from dataclasses import replace
from os import PathLike
from pathlib import Path

from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.errors import ImpastoError
from impasto.core.options import WORKER_TIMEOUT, BackendName, DeviceName, TrainOptions
from impasto.ops.backend import choose_device, kernels_for
from impasto.train.config.planning import check_background
from impasto.train.distributed.workers import (
    MOST_WORKERS,
    joined,
    launched_ranks,
    launched_size,
    with_own_workers,
)
from impasto.train.events import Listener, ignore
from impasto.train.job import Job, Trained
from impasto.train.loop import Watcher
from impasto.train.metrics import require_tensorboard
from impasto.train.runner import run_job
from impasto.train.startup.validation import validated

__all__ = ["Trained", "train"]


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
    workers: int | None = 1,
    worker_timeout: float = WORKER_TIMEOUT,
) -> Trained:
    """Train the capture `data` into the run folder `out`, posing its photos first if need be.

    Setting `stop`, or Ctrl-C on the main thread, saves a checkpoint and returns. A time budget
    counts from `began`, a reading of `time.monotonic` that is by default the start of this call.
    `viewer` comes from `open_viewer`.

    `workers` processes share the scene, this one among them. With None they are torchrun's, if
    that started this one, and only rank 0 has events or a viewer.
    """
    began = time.monotonic() if began is None else began
    folder, options = Path(out), options or TrainOptions()
    if resume and overwrite:
        raise ImpastoError(f"--resume keeps {folder} and --overwrite replaces it. Give only one.")
    launched = 1 if workers == 1 else launched_size()
    _check_workers(workers, launched, worker_timeout)
    if tensorboard:
        require_tensorboard()
    if options.init is not None:
        options = replace(options, init=Path(options.init).resolve())
        if options.init == folder.resolve():
            raise ImpastoError(f"--init would replace {folder} itself. Choose another --out.")
    check_background(options)
    job = Job(
        Path(data),
        folder,
        device,
        backend,
        options=options,
        resume=resume,
        overwrite=overwrite,
        tensorboard=tensorboard,
        checkpoint_seconds=checkpoint_seconds,
        listener=listener,
        stop=stop or threading.Event(),
        began=began,
        viewer=viewer,
    )

    if launched > 1:
        rank, local = launched_ranks()
        with joined(rank, launched, local, device, worker_timeout, None) as group:
            return run_rank(validated(job, group), group)
    job = validated(job, SINGLE_PROCESS, workers)
    kernels_for(choose_device(device), backend)
    if workers is None or workers == 1:
        return run_job(job, SINGLE_PROCESS)
    following = "impasto.api.worker", job.to_followers()
    with with_own_workers(*following, workers, device, worker_timeout) as group:
        return run_rank(job, group)


def run_rank(job: Job, group: Group) -> Trained:
    """No timeout runs until every rank has its kernels, which may take minutes to build."""
    kernels_for(choose_device(job.device), job.backend)
    group.barrier()
    return run_job(job, group)


def _check_workers(workers: int | None, launched: int, timeout: float) -> None:
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise ImpastoError(f"--workers is {workers}. Use from 1 to {MOST_WORKERS}.")
    if launched > 1 and workers not in (None, launched):
        raise ImpastoError(f"torchrun has started {launched} workers. Leave out --workers.")
    if not 1 <= timeout <= 1e6:
        raise ImpastoError(f"--worker-timeout is {timeout}. Give from 1 to a million seconds.")
