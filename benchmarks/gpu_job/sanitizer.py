"""NVIDIA's compute-sanitizer, over every kernel under every tuning."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from gpu_job.processes import WORKER, Failure, request, run

# Padding keeps an overrun from landing in the next allocation.
TOOLS = {"memcheck": ("--padding", "256"), "racecheck": (), "initcheck": (), "synccheck": ()}
_CLEAN = re.compile(r"(ERROR|RACECHECK) SUMMARY: 0 (errors|hazards)")
_REFUSAL = "device not supported"


def sanitise(tool: str, environment: Mapping[str, str], seconds: float, *call: object) -> str:
    """Makes a worker's call under the tool. Returns the verdict, or raises a Failure."""
    if any(name.startswith("NV_SANITIZER_INJECTION") for name in environment):
        return "not run: the whole job is already under compute-sanitizer"
    toolkit = Path(environment.get("CUDA_HOME", "/usr/local/cuda"), "bin")
    program = shutil.which("compute-sanitizer", path=f"{environment.get('PATH', '')}:{toolkit}")
    if program is None:
        return "not run: compute-sanitizer is not installed"
    # cuda-bindings asks the driver for functions that it may lack, which counts as an API error.
    flags = "--report-api-errors", "no", "--show-backtrace", "device", "--print-limit", "20"
    command = program, "--tool", tool, *TOOLS[tool], *flags, "--error-exitcode", "1", *WORKER
    # torch cuts tensors from large blocks that it reuses, where no tool could see a stray access.
    variables = {name: value for name, value in environment.items() if "ALLOC_CONF" not in name}
    variables["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    with tempfile.TemporaryFile() as requests:
        requests.write(request(*call))
        requests.seek(0)
        try:
            log = run(command, variables, seconds, stdin=requests)
        except Failure as failure:
            if _REFUSAL in failure.log.lower():
                return "not run: compute-sanitizer does not support this device"
            raise
    if not _CLEAN.search(log):
        raise Failure("its summary is not clean, or is missing", log)
    if '"kernels_run"' not in log:
        raise Failure("the kernels did not run under it", log)
    return "clean"
