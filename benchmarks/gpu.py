"""All that we need to know from a GPU, in three parts of under eight minutes each.

    python benchmarks/gpu.py [check] [train] [speed] [--out gpu-report.md] [--quick]

check compares every kernel with the reference and runs compute-sanitizer, train scores every
method through the real commands, and speed times a step beside gsplat's and tunes the kernels.
The report is saved as it grows. An item that fails or hangs does not stop the next.
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from gpu_job import check, processes, speed, train
from gpu_job.part import Job, Part
from gpu_job.processes import Failure, Worker
from gpu_job.report import Report, excerpt, table
from gpu_job.sizes import FULL, QUICK

SECONDS = 480
PARTS = {"check": check.run, "train": train.run, "speed": speed.run}
STAND_IN = (
    "**This report is not from a GPU.** A stand-in device ran the kernels on the CPU, so no time, "
    "ratio or choice below says anything about a GPU."
)
TINY = "**This is a `--quick` run at tiny sizes.** Its figures mean nothing, and no tuning is kept."


def parse(arguments: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="by default, all three")
    parser.add_argument("--out", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to try the job out")
    parser.add_argument("--scenes", type=Path, help="a bundle's; by default the demo is ray-traced")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="each part's deadline")
    parser.add_argument("--only", nargs="+", choices=train.NAMES, default=(), help="train's runs")
    parser.add_argument("--spent", type=float, default=0, help="seconds already used to install")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.parts if name not in PARTS]:
        parser.error(f"{unknown[0]} is not a part. Choose from: {', '.join(PARTS)}.")
    if options.scenes and not (options.scenes / train.INDEX).is_file():
        parser.error(f"{options.scenes} has no {train.INDEX}. `make gpu-bundle` packs scenes.")
    return options


def run_job(job: Job, options: argparse.Namespace) -> bool:
    """Returns whether all went well."""
    report, began = job.report, time.monotonic() - options.spent
    heading = report.add("## On a GPU\n\nThe job was cut off before it had found the GPU.")
    try:
        seconds = min(120, options.seconds - options.spent - processes.GRACE)
        machine = job.worker.call(seconds, "machine.describe")
        if "obstacle" in machine:
            raise Failure(machine["obstacle"].rstrip("."))
    except Failure as failure:
        cause = f"**Failed: finding the GPU**, as {failure}."
        report.set(heading, f"## On a GPU\n\n{cause}\n\n{excerpt(failure.log)}".strip())
        return False
    report.set(heading, f"## On {machine['name']}")
    report.add(STAND_IN if machine["stand_in"] else "")
    report.add(TINY if options.quick else "")
    report.add(table(("Machine", ""), machine["facts"].items()))
    well = True
    for name in options.parts or PARTS:
        report.add(f"### {name.capitalize()}: `python benchmarks/gpu.py {name}`")
        part = Part(job, machine, began + options.seconds)
        with part.item(name):
            PARTS[name](part)
        job.worker.close()
        part.finish(time.monotonic() - began)
        well, began = well and not part.failures, time.monotonic()
    return well


def main(arguments: list[str] | None = None) -> int:
    options = parse(arguments)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options.out.parent.mkdir(parents=True, exist_ok=True)
    report = Report(options.out)
    with tempfile.TemporaryDirectory(prefix="impasto-gpu-") as scratch:
        paths = filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).resolve().parent)])
        environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
        if options.quick:  # what is fastest at these sizes must not become the GPU's default
            environment["IMPASTO_CACHE"] = str(Path(scratch, "cache"))
        sizes, scenes = (
            QUICK if options.quick else FULL,
            options.scenes and options.scenes.resolve(),
        )
        worker, patience = Worker(environment), max(1, options.seconds / SECONDS)
        job = Job(report, sizes, Path(scratch), environment, scenes, options.only, worker, patience)
        try:
            well = run_job(job, options)
        except KeyboardInterrupt:
            well = False
        finally:
            processes.end_all()
    print(f"\n{report.text()}\n{'Nothing failed' if well else 'FAILED'}. See {options.out}.")
    return 0 if well else 1


if __name__ == "__main__":
    sys.exit(main())
