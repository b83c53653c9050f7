"""The share of the machine that a container, or any other control group, allows this process.

Neither `os.cpu_count` nor torch knows of it. Both versions of cgroups are read, from the process's
own group up to the root, since a limit at any level binds.
"""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

PROC = Path("/proc/self")


def cpu_quota() -> float:
    """In cores, perhaps a fraction; infinite if there is none."""
    quotas = [math.inf]
    for folder in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):  # "max" is no number, and means no quota
                quota, period = " ".join((folder / name).read_text() for name in names).split()
                quotas.append(int(quota) / int(period))
    return min(quota for quota in quotas if quota > 0)  # in version 1, −1 means none


def memory_limit() -> int:
    """In bytes: the machine's memory, or less."""
    limits: list[int] = [psutil.virtual_memory().total]
    for folder in _groups("memory"):
        for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                limits.append(int((folder / name).read_text()))
    return min(limits)


def _groups(controller: str) -> Iterator[Path]:
    try:
        groups, mounts = (os.fsdecode((PROC / n).read_bytes()) for n in ("cgroup", "mountinfo"))
    except OSError:  # not Linux
        return
    # Version 2 has one line, which names no controller.
    lines = (line.split(":", 2) for line in groups.splitlines())
    own = {name: Path(path) for _, names, path in lines for name in names.split(",")}
    for line in mounts.splitlines():
        fields = line.split(" ")
        root, point, kind, options = Path(fields[3]), Path(fields[4]), fields[-3], fields[-1]
        first_version = kind == "cgroup" and controller in options.split(",")
        group = own.get("") if kind == "cgroup2" else own.get(controller) if first_version else None
        if group is not None:
            # A container often has its own group mounted as the root.
            below = group.relative_to(root) if group.is_relative_to(root) else Path()
            yield from (point / part for part in (below, *below.parents))
