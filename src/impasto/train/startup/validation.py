"""Whether a job may start, and whether it is one that torchrun has started again."""

import json
import os
from contextlib import suppress
from dataclasses import replace

import torch

from impasto.core.distributed.group import Group
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import atomic_write
from impasto.run.folder import LAUNCHERS, Run, check_vacant
from impasto.train.config.needs import check_needs
from impasto.train.distributed.workers import launcher_token
from impasto.train.job import Job

_THIS_PROCESS = os.urandom(8).hex()


def validated(job: Job, group: Group, workers: int | None = None) -> Job:
    """The job, checked. torchrun restarts one with the same words, which then mean to resume."""
    token = 0 if workers == 1 else launcher_token()
    tokens = tuple(filter(None, group.all_gather(torch.tensor(token)).tolist()))
    if not group.is_leader:
        return Job(job.data, job.folder, job.device, job.backend, job.request, stop=job.stop)
    job = replace(job, launchers=tokens)
    if _is_restarted(job):
        job = replace(job, resume=True, overwrite=False)
    check_job(job, workers or group.size)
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


def check_job(job: Job, workers: int) -> None:
    """Refuse what can be refused before any slow work."""
    if job.resume:
        job.request.require_same_as(run := Run.open(job.folder))
        config, has_boxes, plans_cap = run.config, True, False
    else:
        config, has_boxes = job.request.config, job.request.chose("nerf.boxes")
        plans_cap = not job.request.chose("splat.max_gaussians")
        if config.init == str(job.folder.resolve()):
            raise ImpastoError(f"--init would replace {job.folder} itself. Choose another --out.")
        check_vacant(job.folder, overwrite=job.overwrite)
    capped = plans_cap or config.plan.max_gaussians is not None
    check_needs(config, job.request.registry, job.backend, workers, capped=capped)
    if config.nerf is not None and has_boxes and config.nerf.boxes < workers:
        raise ImpastoError(
            f"Each of {workers} workers needs a box of the field, and it has {config.nerf.boxes}. "
            "Use fewer workers, or start a run with more --boxes."
        )
