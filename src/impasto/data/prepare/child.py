"""Runs structure from motion in its own process."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from impasto.core.callbacks import Report
from impasto.core.camera import Array
from impasto.core.errors import ImpastoError
from impasto.core.files.atomic import writing
from impasto.core.system.libraries import require
from impasto.data.sfm.job import FAILURES, MODEL, Task

# It gets the poses so far, [N, 3, 4] camera from world, and some of the points, [M, 3].
OnModel = Callable[[Array, Array], None]

_COMMAND = (sys.executable, "-P", "-m", "impasto.data.sfm")
# It spreads photos and pairs over threads itself.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


def solve(
    project: Path,
    work: Path,
    source: Path,
    report: Report,
    task: Task = "pose",
    on_model: OnModel | None = None,
) -> tuple[Path | None, dict[str, str]]:
    """The model's folder within `work`, if the photos have one, and why any has no pose."""
    require("pycolmap", "cv2")
    command = [*_COMMAND, str(project), str(work), str(torch.get_num_threads()), task]
    log_path = work / "log"
    with writing(log_path):
        log = log_path.open("wb")
    environment = os.environ | _ONE_THREAD
    with (
        log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, env=environment) as child,
    ):
        try:
            assert child.stdout is not None
            for line in child.stdout:
                if line.startswith(b'["'):
                    report(*json.loads(line))
                elif line.startswith(b'{"poses"') and on_model is not None:
                    on_model(*map(np.array, json.loads(line).values()))
        except BaseException:
            child.kill()
            raise
    if child.returncode:
        raise ImpastoError(
            f"COLMAP stopped while posing {source}: {_cause(child.returncode, log_path)}. Check "
            "that there is memory and disk space, or try fewer photos or a lower --resolution."
        )
    model = work / MODEL if (work / MODEL).exists() else None
    return model, json.loads((work / FAILURES).read_bytes())


def _cause(status: int, log: Path) -> str:
    if status < 0:
        return signal.strsignal(-status) or f"signal {-status}"
    lines = log.read_text(errors="replace").strip().splitlines()
    return lines[-1][:300] if lines else f"status {status}"
