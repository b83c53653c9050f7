"""All that we need to know from a GPU, in one command and under eight minutes.

    python benchmarks/gpu.py [--out gpu-report.md]

It checks every CUDA kernel against the reference, trains the demo scene, and times each stage,
beside gsplat if that is installed. It needs only torch, numpy, Pillow and impasto itself. The
report is rewritten after each part, and a part that fails does not stop the next.
"""

import argparse
import importlib.util
import platform
import subprocess
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import torch
from gpu_steps import gsplat_step_seconds, stage_seconds
from gpu_training import train_demo

from impasto.core.errors import ImpastoError
from impasto.cuda.compiler import Compiler
from impasto.cuda.sources import programs
from impasto.ops import backend
from impasto.ops.gsplat import load_gsplat
from impasto.ops.kernels import Kernels
from impasto.ops.reference import ReferenceKernels
from impasto.ops.selfcheck import TOLERANCE, Trial, differences

GSPLAT_LOAD_SECONDS = 180


@dataclass(frozen=True)
class Sizes:
    trials: tuple[Trial, ...]
    views: int
    width: int
    steps: int
    gaussians: int
    timed: tuple[tuple[int, int, int], ...]  # Gaussians, width and height
    repeats: int


_SHAPES = [(1, 16, 16), (65, 33, 17), (700, 70, 45), (3000, 97, 64)]
FULL = Sizes(
    trials=tuple(
        # The reference's curvature holds a copy of every splat for each pixel.
        Trial(*shape, degree, degree % 2 == 0, seed=degree, curvature=shape[0] < 1000)
        for shape, degree in product(_SHAPES, range(4))
    ),
    views=48,
    width=400,
    steps=5000,
    gaussians=100_000,
    timed=((100_000, 512, 384), (1_000_000, 1600, 1200), (3_000_000, 1600, 1200)),
    repeats=30,
)
# For compute-sanitizer, and for trying this script out.
QUICK = replace(
    FULL,
    trials=(Trial(),),
    views=9,
    width=32,
    steps=20,
    gaussians=400,
    timed=((300, 32, 24),),
    repeats=1,
)


def machine(device: torch.device) -> Iterator[str]:
    gpu, compiler = torch.cuda.get_device_properties(device), Compiler()
    target, began = compiler.target_for(10 * gpu.major + gpu.minor), time.perf_counter()
    yield f"{gpu.name}, {gpu.total_memory / 1e9:.0f} GB, {target.name}"
    yield f"Python {platform.python_version()}, torch {torch.__version__}, NVRTC {compiler.version}"
    for file in programs():
        compiler.compile(file, target)
    yield f"Compiling every file, one after another, takes {time.perf_counter() - began:.1f} s."


def conformance(kernels: Kernels, device: torch.device, sizes: Sizes) -> Iterator[str]:
    results = [differences(kernels, device, ReferenceKernels(), trial) for trial in sizes.trials]
    yield f"| Kernel | Worst relative error in {len(results)} scenes |\n|---|---|"
    worst = {
        name: torch.tensor([r.get(name, 0) for r in results]).max().item() for name in results[0]
    }
    yield from (f"| {name} | {error:.1e} |" for name, error in worst.items())
    if wrong := [name for name, error in worst.items() if not error < TOLERANCE]:
        raise AssertionError(f"over {TOLERANCE}: {', '.join(wrong)}")


def timings(kernels: Kernels, device: torch.device, sizes: Sizes, ours: bool) -> Iterator[str]:
    for count, width, height in sizes.timed:
        shape = device, count, width, height, sizes.repeats
        yield f"\n| {count:,} Gaussians at {width}×{height} | ms |\n|---|---|"
        seconds = stage_seconds(kernels, *shape) if ours else gsplat_step_seconds(*shape)
        yield from (f"| {stage} | {1000 * value:.3f} |" for stage, value in seconds.items())


def gsplat_timings(kernels: Kernels, device: torch.device, sizes: Sizes) -> Iterator[str]:
    try:
        # With no prebuilt wheel, gsplat compiles for minutes: let a child try, and cut it short.
        probe = [sys.executable, "-c", "import impasto.ops.gsplat as g; g.load_gsplat()"]
        if importlib.util.find_spec("gsplat"):
            subprocess.run(probe, timeout=GSPLAT_LOAD_SECONDS, check=True)
        gsplat = load_gsplat()
    except (ImpastoError, subprocess.SubprocessError) as error:
        yield f"Not measured: {error}"
        return
    yield f"gsplat {gsplat.__version__}, on the same scenes."
    yield from timings(kernels, device, sizes, ours=False)
    yield "\n`--backend gsplat` against the reference:\n"
    yield from conformance(backend.kernels_for(device, "gsplat"), device, QUICK)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--quick", action="store_true", help="tiny sizes, for compute-sanitizer")
    options = parser.parse_args(arguments)
    if cause := backend.why_no_gpu():
        sys.exit(f"This needs a GPU: {cause}.")
    device, sizes = backend.current_gpu(), QUICK if options.quick else FULL
    kernels = backend.load_kernels(device)  # without the first-use check, to report on failures too

    parts: dict[str, Callable[[], Iterator[str]]] = {
        "Machine": lambda: machine(device),
        "Conformance": lambda: conformance(kernels, device, sizes),
        "Training": lambda: train_demo(
            kernels, device, sizes.views, sizes.width, sizes.steps, sizes.gaussians
        ),
        "One step": lambda: timings(kernels, device, sizes, ours=True),
        "gsplat": lambda: gsplat_timings(
            kernels, device, sizes
        ),  # last: it may compile for minutes
    }
    lines, failed = ["# impasto on a GPU"], False
    for title, part in parts.items():
        start = len(lines)
        lines.append(f"\n## {title}\n")
        try:
            for line in part():
                lines.append(line)
        except Exception:
            lines.append(f"\nFAILED\n\n```\n{traceback.format_exc()}```")
            failed = True
        print("\n".join(lines[start:]), flush=True)
        options.out.write_text("\n".join(lines) + "\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
