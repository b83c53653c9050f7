"""Times each stage of the real training step."""

import statistics
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from common.commands import TEST_EVERY
from impasto.data.images.pixel_cache import PixelCache
from impasto.data.read import read_capture
from impasto.data.views import PhotoViews
from impasto.ops.backend import CPU, kernels_for
from impasto.ops.interfaces import Kernels
from impasto.run.folder import Run
from impasto.run.scenes import set_up
from impasto.splat.checkpoint import model_of
from impasto.train.config.presets import EVERY_PIXEL
from impasto.train.config.request import Request
from impasto.train.methods import splat_method

ROUNDS = 5
REST, WHOLE = "Photos, density control and Python", "Whole step"


class TimedKernels:
    def __init__(self, kernels: Kernels) -> None:
        self._kernels = kernels
        self.seconds: Counter[str] = Counter()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        def timed(*arguments: Any, **options: Any) -> Any:
            began = time.perf_counter()
            result = getattr(self._kernels, name)(*arguments, **options)
            self.seconds[name] += time.perf_counter() - began
            return result

        return timed


def profile_step(
    scene: Path, folder: Path, threads: list[int], *, whole: bool
) -> list[dict[str, float]]:
    """Milliseconds a step, by stage, for each number of threads.

    The steps have the full image, full SH and density control. With `whole`, they also take every
    pixel and every pair, as other trainers do. Each round is the same steps from the run's
    checkpoint. Rounds alternate between the thread counts, so that a noisy machine slows them
    alike, and each figure is the median over rounds.
    """
    run, capture = Run.open(folder), read_capture(scene, TEST_EVERY)
    request = Request.of(config=run.config, overrides=EVERY_PIXEL if whole else {})
    manifest, config = run.manifest, request.config.splat
    origin = np.array(manifest.frame.origin)
    resolution = run.config.data.resolution
    views = PhotoViews(capture.train, resolution=resolution, origin=origin, cache=PixelCache())
    views.preload()

    def one_round(count: int) -> dict[str, float]:
        torch.set_num_threads(count)
        state, kernels = run.load_shards()[0][0], TimedKernels(kernels_for(CPU))
        state = replace(state, tensors={name: a.clone() for name, a in state.tensors.items()})
        setup = replace(set_up(manifest, CPU, "native"), kernels=kernels)
        method = splat_method(model_of(state, config, setup), request.registry, setup, views, state)
        began = time.perf_counter()
        for _ in range(config.refine.every):
            method.step(views, config.refine.stop - 1e-6, None)
        total = time.perf_counter() - began
        seconds = {f"`{name}`": part for name, part in kernels.seconds.items()}
        seconds |= {REST: total - kernels.seconds.total(), WHOLE: total}
        return {stage: 1000 * part / config.refine.every for stage, part in seconds.items()}

    rounds = [[one_round(count) for count in threads] for _ in range(ROUNDS)]
    return [
        {stage: statistics.median(r[stage] for r in column) for stage in column[0]}
        for column in zip(*rounds, strict=True)
    ]
