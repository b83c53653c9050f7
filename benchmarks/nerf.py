"""Radiance fields: time to quality, the fused network, compact files, cells, and nerfacto.

    python benchmarks/nerf.py quality|compact|cells SCENE --runs FOLDER
    python benchmarks/nerf.py network
    python benchmarks/nerf.py nerfacto SCENE ENVIRONMENT

Run it with nothing else on the machine. Runs that FOLDER already holds are used again.
docs/performance.md explains each figure.
"""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import pairwise, product
from pathlib import Path
from statistics import fmean, median

import numpy as np
import torch
import tyro
from common.commands import TEST_EVERY, cost_of, log_of, trained, trained_for
from common.tables import gigabytes, heading, row
from tyro.conf import Positional

from impasto import RenderOptions, api
from impasto.core.system.process import tune_process
from impasto.data.poses.nerfstudio import write_nerfstudio_project
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews
from impasto.export.paths.camera_path import CameraPath, path_to_json
from impasto.ops.backend import kernels_for
from impasto.ops.reference.fields import network as plain_network
from impasto.run.folder import Run
from impasto.run.viewing.opened import OpenedScene
from impasto.train.config.presets import COMPACT_NERF
from impasto.train.evaluation.scores import score_views
from impasto.train.startup.locating import below

# What --compact chooses beside its probes, so that the plain grids differ from it in those alone.
_SMALL_FILE = [
    f"--set=nerf.{k}={json.dumps(v)}" for k, v in COMPACT_NERF.items() if k != "hash_bits"
]


def field_run(scene: Path, run: Path, *flags: object) -> Path:
    return trained(scene, run, "--method", "nerf", *flags)


def a_second(run: Path, name: str) -> float:
    lines = [{"step": 0}, *log_of(run)]
    return sum(b[name] * (b["step"] - a["step"]) for a, b in pairwise(lines)) / lines[-1]["seconds"]


def held_out(run: Path) -> PhotoViews:
    manifest = Run.open(run).manifest
    return PhotoViews(
        below(manifest.capture, manifest.test), origin=np.array(manifest.frame.origin)
    )


def milliseconds(works: list[Callable[[], object]], rounds: int) -> list[float]:
    """The median time of each, taken in turn so that all meet the same noise."""
    times = [[] for _ in works]
    for _ in range(rounds):
        for own, work in zip(times, works, strict=True):
            began = time.perf_counter()
            work()
            own.append(1000 * (time.perf_counter() - began))
    return [median(own) for own in times]


def frame_times(subjects: list[OpenedScene], run: Path) -> list[float]:
    camera = held_out(run).cameras[0]
    return milliseconds([partial(s.scene().render, camera, RenderOptions()) for s in subjects], 7)


def quality(scenes: Positional[list[Path]], runs: Path, budgets: tuple[float, ...] = (60,)) -> None:
    """Train for each budget, and score the held-out views."""
    # All train before any is scored, since a command's peak memory starts from its parent's.
    made = [(s, b, trained_for(b, s, runs, "nerf")) for s, b in product(scenes, budgets)]
    rates, scores = ("Rays a second", "Samples a second"), ("PSNR", "Corrected", "SSIM")
    heading("Scene", "Budget", "Steps", *rates, *scores, "Peak memory")
    for scene, budget, run in made:
        score = api.evaluate(run, sheets=False, lpips=False)
        row(
            scene.name,
            f"{budget:g} s",
            f"{log_of(run)[-1]['step']:,}",
            *(f"{round(a_second(run, name), -3):,.0f}" for name in ("rays", "samples")),
            f"{score.psnr:.2f} dB",
            f"{score.psnr_corrected:.2f} dB",
            f"{score.ssim:.3f}",
            gigabytes(cost_of(run).peak_bytes),
        )


def network(rows: int = 1 << 15, widths: tuple[int, ...] = (32, 32, 32)) -> None:
    """The fused network beside the same one in torch."""
    kernels, weights = kernels_for(), [torch.randn(pair) / 8 for pair in pairwise(widths)]
    inputs, d_outputs = torch.randn(rows, widths[0]), torch.randn(rows, widths[-1])
    leaves = [array.clone().requires_grad_() for array in (inputs, *weights)]
    totals = [torch.zeros_like(matrix) for matrix in weights]
    forward = partial(kernels.mlp, weights, inputs)
    works = [
        forward,
        partial(plain_network, weights, inputs),
        lambda: (forward(), kernels.mlp_backward_add(weights, inputs, d_outputs, totals)),
        lambda: torch.autograd.grad(plain_network(leaves[1:], leaves[0]), leaves, d_outputs),
    ]
    times = milliseconds(works, 200)
    heading(f"A pass over {rows:,} rows", "Fused", "In torch", "Ratio")
    for name, ours, theirs in (("Forward", *times[:2]), ("Forward and backward", *times[2:])):
        row(name, f"{ours:.2f} ms", f"{theirs:.2f} ms", f"{theirs / ours:.2f}")


def compact(
    scene: Positional[Path],
    runs: Path,
    steps: int = 4000,
    probed: tuple[int, ...] = (11,),
    plain: tuple[int, ...] = (13, 14),
) -> None:
    """Score the .nerf files of compact and plain runs, of each --hash-bits, at equal steps."""
    settings = [("--compact", bits) for bits in probed] + [("--no-compact", n) for n in plain]
    folders, files = [], []
    for kind, bits in settings:
        flags = "--steps", steps, kind, "--hash-bits", bits, *_SMALL_FILE
        folders.append(run := field_run(scene, runs / f"{scene.name}{kind}-{bits}-{steps}", *flags))
        files.append(api.export_field(run, run / "scene.nerf", overwrite=True))
    subjects = [OpenedScene.open(file.path) for file in files]
    heading("Grid", "`--hash-bits`", "File", "PSNR", "Step", "Frame")
    rows = zip(settings, folders, files, subjects, frame_times(subjects, run), strict=True)
    for (_, bits), run, file, opened, frame in rows:
        scores = score_views(opened.scene(), held_out(run), opened.background, None)
        row(
            "Compact" if file.compact else "Plain",
            bits,
            f"{file.size / 1e3:.0f} kB",
            f"{fmean(score.psnr for score in scores):.2f} dB",
            f"{1000 * log_of(run)[-1]['seconds'] / steps:.1f} ms",
            f"{frame:.0f} ms",
        )


def cells(
    scene: Positional[Path],
    runs: Path,
    steps: int = 2000,
    resolution: int = 200,
    counts: tuple[int, ...] = (1, 16),
    large_lrs: tuple[float, ...] = (1e-3, 3e-3),
) -> None:
    """Cells with small networks, beside one field with the largest network, at equal steps."""
    large = "--set=nerf.hidden=128", "--set=nerf.hidden_layers=3"
    kinds = {f"large-{lr:g}": [*large, f"--set=nerf.network_lr={lr}"] for lr in large_lrs}
    kinds |= {f"cells-{count}": ["--cells", count] for count in counts}
    size = "--steps", steps, "--resolution", resolution
    folders = [
        field_run(scene, runs / f"{scene.name}-{kind}-{steps}", *size, *flags)
        for kind, flags in kinds.items()
    ]
    frames = frame_times([OpenedScene.open(run) for run in folders], folders[0])
    names = [f"One, with three layers of 128, at a rate of {lr:g}" for lr in large_lrs]
    names += [f"`--cells {count}`, with one layer of 32" for count in counts]
    heading("Networks", "Corrected PSNR", "Step", "Frame")
    for name, run, frame in zip(names, folders, frames, strict=True):
        psnr = api.evaluate(run, sheets=False, lpips=False).psnr_corrected
        step = 1000 * log_of(run)[-1]["seconds"] / steps
        row(name, f"{psnr:.2f} dB", f"{step:.1f} ms", f"{frame:.0f} ms")


def nerfacto(
    scene: Positional[Path],
    environment: Positional[Path],
    seconds: float = 1200,
    budgets: tuple[float, ...] = (10, 40),
) -> None:
    """Check that nerfstudio takes our project and our camera path, then race its nerfacto.

    Args:
        scene: A capture with poses.
        environment: A virtual environment with nerfstudio 1.1.5. Its renderer needs ffmpeg.
        seconds: For nerfacto to train; 0 only checks.
        budgets: For impasto.
    """
    with tempfile.TemporaryDirectory() as folder:
        work, capture = Path(folder), read_capture(scene, TEST_EVERY)
        write_nerfstudio_project(capture, work / "project")
        path = CameraPath([photo.camera.within(32) for photo in capture.train[:2]], 2)
        (work / "path.json").write_bytes(path_to_json(path, (0, 0, 0)))
        script = (
            environment / "bin/python",
            Path(__file__).parent / "peers" / "nerfacto.py",
            work / "project",
        )
        quiet = {"check": True, "stdout": subprocess.DEVNULL}
        subprocess.run([*script, work / "check", "0.1", work / "path.json"], **quiet)
        print(f"ns-render drew {len(list((work / 'check/frames').iterdir()))} of 2 frames.")
        if seconds:
            subprocess.run([*script, work / "race", str(seconds)], **quiet)
            print(f"nerfacto after {seconds:g} s: {(work / 'race/figures.json').read_text()}")
            quality([scene], work, budgets)


if __name__ == "__main__":
    tune_process()
    commands = quality, network, compact, cells, nerfacto
    tyro.extras.subcommand_cli_from_dict({command.__name__: command for command in commands})
