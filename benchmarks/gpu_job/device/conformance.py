"""The self-check's scenes, under a tuning."""

import torch

from gpu_job.device.machine import kernels_with
from impasto.ops import backend
from impasto.ops.checks.selfcheck import CheckSize, differences
from impasto.ops.reference import ReferenceKernels


def worst_errors(tuning: dict, trials: list[dict]) -> dict[str, float]:
    """Of each kernel, against the reference. A NaN is worse than any number."""
    kernels, device, errors = kernels_with(tuning), backend.current_gpu(), {}
    for trial in trials:
        for name, error in differences(
            kernels, device, ReferenceKernels(), CheckSize(**trial)
        ).items():
            errors.setdefault(name, []).append(error)
    return {name: torch.tensor(each).max().item() for name, each in errors.items()}


def run_kernels(cases: list[tuple[dict, list[dict]]]) -> dict[str, int]:
    """For compute-sanitizer, which does the judging."""
    return {"kernels_run": sum(len(worst_errors(*case)) for case in cases)}
