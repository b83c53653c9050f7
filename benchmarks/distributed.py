"""Workers: speed, traffic, memory, and quality. Linux only.

    python benchmarks/distributed.py speed SCENE RUN
    python benchmarks/distributed.py memory SCENE RUN
    python benchmarks/distributed.py parity|capacity SCENE

Run it with nothing else on the machine. docs/performance.md explains each figure.
"""

import os
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import product
from pathlib import Path
from statistics import fmean, median

import tyro
from common.commands import TEST_EVERY, log_of, time_training
from common.scenes import split_to
from common.tables import gigabytes, heading, paragraph, row
from tyro.conf import Positional

from impasto import api
from impasto.core.arrays.splats import GRADIENT_WIDTH, SPLAT_WIDTH, RasterSettings
from impasto.run.folder import Run
from impasto.run.viewing.opened import OpenedScene

os.environ["OMP_NUM_THREADS"] = "1"  # of each worker, and of the one process that they are held to


def step_milliseconds(run: Path, steps: int) -> float:
    """Over at least the last `steps`, by when the search for passers-by is over."""
    *earlier, last = [{"step": 0, "seconds": 0}, *log_of(run)]
    first = [earlier[0], *(line for line in earlier if line["step"] <= last["step"] - steps)][-1]
    return 1000 * (last["seconds"] - first["seconds"]) / (last["step"] - first["step"])


def speed(
    scene: Positional[Path],
    run: Positional[Path],
    steps: int = 100,
    rounds: int = 3,
    batches: tuple[int, ...] = (2, 4, 8),
) -> None:
    """Carry on from RUN's Gaussians at full size, with one worker, and with two at each batch size,
    in turn. Two separate runs at once show how much two of these cores can give."""
    cases, opened = [(1, 1), *((2, batch) for batch in (1, *batches))], OpenedScene.open(run)
    model, kernels, near = opened.scene().model, opened.scene().kernels, opened.scene().near
    times, apart = {case: [] for case in cases}, []
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder, "run")
        flags = "--init", run, "--max-gaussians", len(model.means), "--overwrite"

        def timed(name: str, workers: int = 1, batch: int = 1) -> float:
            own = "--steps", steps, "--workers", workers, "--batch-size", batch
            time_training(scene, out / name, *map(str, flags + own))
            return step_milliseconds(out / name, steps // 2) / batch

        for _ in range(rounds):
            for workers, batch in cases:
                times[workers, batch].append(timed(f"{workers}-{batch}", workers, batch))
            with ThreadPoolExecutor(2) as pool:
                apart.append(fmean(pool.map(timed, "ab")) / 2)
        sent = fmean(line["bytes_sent"] for line in log_of(out / "2-1"))
    heading("Workers", "Batch", "A view", "Speed")
    for case, own in (times | {("Two separate runs", 1): apart}).items():
        row(*case, f"{median(own):.1f} ms", f"{median(times[1, 1]) / median(own):.2f}")
    visible = fmean(
        len(kernels.project(model, RasterSettings(c, near, 0)).rows) for c in opened.cameras()
    )
    # Each of two ranks would send its half, and then the gradients of the other's half.
    gathered = 4 * (SPLAT_WIDTH + GRADIENT_WIDTH) * visible / 2
    parameters = sum(array.nbytes for array in model)
    paragraph(
        f"A rank sends {sent / 1e6:.2f} MB a step, with {visible:,.0f} splats visible. An "
        f"all-gather of splats would send {gathered / 1e6:.2f} MB, and of Gaussians "
        f"{parameters / 1e6:.1f} MB."
    )


def peaks(*words: object) -> list[int]:
    """The most resident bytes of the command and of each process that it starts."""
    command, found = [sys.executable, *map(str, words)], {}
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for path in Path("/proc").glob("[0-9]*/status"):
                with suppress(OSError, TypeError):
                    text = path.read_text()
                    if re.search(rf"^P?Pid:\s*{process.pid}$", text, re.MULTILINE):
                        found[path] = 1024 * int(re.search(r"VmHWM:\s*(\d+)", text)[1])
            time.sleep(0.05)
    return list(found.values()) if process.returncode == 0 else sys.exit(f"{command} failed")


def memory(
    scene: Positional[Path], run: Positional[Path], count: int = 4_000_000, workers: int = 4
) -> None:
    """Split RUN's Gaussians, and take a few steps from them, with a first and a last checkpoint."""
    (idle,) = peaks("-c", "import time, impasto.api.train; time.sleep(0.5)")
    with tempfile.TemporaryDirectory() as folder:
        work, common = Path(folder), ("--test-every", TEST_EVERY, "--device", "cpu", "--steps", 3)
        start = split_to(run, count, work / "many.ply")
        train = "-m", "impasto", "train", scene, *common, "--worker-timeout", 600

        def report(name: str, *words: object) -> None:
            row(name, gigabytes(max(peaks(*words)) - idle))

        heading(f"{count:,} Gaussians", f"Peak above an idle process's {gigabytes(idle)}")
        report("One process", *train, "--out", work / "one", "--init", start)
        shared = "--out", work / "many", "--init", start, "--workers", workers
        report(f"The largest of {workers} workers", *train, *shared)
        report("Exporting their PLY", "-m", "impasto", "export", work / "many", work / "out.ply")


def _score(scene: Path, *flags: object) -> str:
    with tempfile.TemporaryDirectory() as folder:
        time_training(scene, run := Path(folder, "run"), *map(str, flags))
        assert Run.open(run).load_shards()[1].finished
        return f"{api.evaluate(run, sheets=False, lpips=False).psnr:.2f} dB"


def parity(scene: Positional[Path], steps: int = 1000, count: int = 20_000, seeds: int = 1) -> None:
    """Held-out PSNR of one worker and of two, at the same views and batch size."""
    heading("Model", "Seed", "One process", "Two workers")
    models = {
        f"{count:,} Gaussians": ("--max-gaussians", count),
        "A field in two boxes": ("--method", "nerf", "--boxes", 2),
    }
    for model, seed in product(models, range(seeds)):
        flags = "--steps", steps, "--seed", seed, *models[model]
        scores = [_score(scene, *flags, "--workers", workers) for workers in (1, 2)]
        row(model, seed, *scores)


def capacity(
    scene: Positional[Path],
    steps: int = 800,
    gaussians: int = 2000,
    hash_bits: int = 10,
    resolution: int = 200,
    workers: tuple[int, ...] = (1, 2, 4),
) -> None:
    """Held-out PSNR when each worker has room for only that many Gaussians, or one small field."""
    heading("Workers", "Gaussians", "Radiance field")
    for count in workers:
        flags = "--steps", steps, "--resolution", resolution, "--workers", count
        splats = _score(scene, *flags, "--max-gaussians", count * gaussians)
        field = _score(scene, *flags, "--method", "nerf", "--hash-bits", hash_bits)
        row(count, splats, field)


if __name__ == "__main__":
    commands = speed, memory, parity, capacity
    tyro.extras.subcommand_cli_from_dict({command.__name__: command for command in commands})
