"""Whether a job may start, and whether it is one that torchrun has started again."""

import json
import os
from contextlib import suppress
from dataclasses import fields, replace

import torch

from impasto.core.distributed.group import Group
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.core.options import TrainOptions, flag
from impasto.run.folder import LAUNCHERS, Run, check_vacant
from impasto.train.distributed.workers import launcher_token
from impasto.train.job import Job

_THIS_PROCESS = os.urandom(8).hex()


def validated(job: Job, group: Group, workers: int | None = None) -> Job:
    """The job, checked. torchrun restarts one with the same words, which then mean to resume."""
    token = 0 if workers == 1 else launcher_token()
    tokens = tuple(filter(None, group.all_gather(torch.tensor(token)).tolist()))
    if not group.is_leader:
        return replace(Job.for_followers(job.to_followers()), stop=job.stop)
    job = replace(job, launchers=tokens)
    if _is_restarted(job):
        job = replace(job, resume=True, overwrite=False)
    _check(job, workers or group.size)
    return job


def record_launchers(job: Job) -> None:
    """In the run's folder, so that a restart can tell that the run is its own."""
    if job.launchers:
        with atomic_write(job.folder / LAUNCHERS) as file:
            file.write(json.dumps({"launchers": job.launchers, "leader": _THIS_PROCESS}).encode())


def _is_restarted(job: Job) -> bool:
    with suppress(OSError, ValueError, TypeError, KeyError):
        before = json.loads((job.folder / LAUNCHERS).read_bytes())
        if set(job.launchers) & set(before["launchers"]):
            return bool(before["leader"] != _THIS_PROCESS)
    return False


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


def _require_same_options(run: Run, options: TrainOptions) -> None:
    """Options left at their defaults take the run's values; any other must match it."""
    for option in fields(options):
        asked, kept = getattr(options, option.name), getattr(run.manifest.options, option.name)
        if asked not in (option.default, kept):
            name = flag(option.name)
            had = f"no {name}" if kept is None or kept is False else f"{name} {kept}"
            start = f" with --init {run.folder}" * (run.manifest.options.method != "nerf")
            raise ImpastoError(
                f"{run.folder} began with {had}, and --resume cannot change that. "
                f"Leave the option out, or start a new run{start}."
            )
