"""A run that several workers trained, read a shard at a time so that it need not fit in memory."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from impasto.core.arrays.splats import Projected
from impasto.core.camera import Array, Camera
from impasto.core.options import BackendName
from impasto.core.protocols import TIME, Control, Render, RenderOptions, Scene
from impasto.core.trim import Trim
from impasto.ops.setup import Setup
from impasto.run.checkpoints import Position
from impasto.run.folder import Run
from impasto.run.scenes import set_up, shard_scene
from impasto.splat.dynamic.scene import held_at
from impasto.splat.scene import SplatScene


@dataclass(frozen=True)
class ShardedScene:
    """It holds the screen splats of one view, and the Gaussians of one shard."""

    run: Run
    setup: Setup
    sizes: tuple[int, ...]  # of the shards
    saved: Position
    time_range: tuple[float, float]
    trim: Trim = field(default_factory=Trim)  # with no floaters, as those cross shards

    @classmethod
    def of(cls, run: Run, device: torch.device, backend: BackendName) -> ShardedScene | None:
        """None unless the run's Gaussians are in shards."""
        states, saved = run.load_shards()
        if len(states) == 1 or run.config.splat is None:
            return None
        setup = set_up(run.manifest, device, backend)
        times = shard_scene(run, setup, 0, saved).time_range
        return cls(run, setup, tuple(len(s.tensors.get("means", ())) for s in states), saved, times)

    @property
    def up(self) -> Array:
        return np.array(self.run.manifest.frame.up)

    @property
    def sh_degree(self) -> int:
        assert self.run.config.splat is not None
        return self.run.config.splat.sh_degree

    def parts(self, time: float) -> Iterator[SplatScene]:
        """Each is mapped afresh from its file, so that its memory goes when it does."""
        for scene in self._scenes():
            held = held_at(scene.trimmed(self.trim), time)
            assert isinstance(held, SplatScene)
            yield held

    def bounds(self) -> Array:
        every = np.array([scene.bounds() for scene in self._scenes()])
        return np.array([every[:, 0].min(axis=0), every[:, 1].max(axis=0)])

    def controls(self) -> Sequence[Control]:
        return next(self._scenes()).controls()

    def gaussians(self, controls: Mapping[str, float] | None = None) -> None:
        return None

    def trimmed(self, trim: Trim) -> ShardedScene:
        return replace(self, trim=trim)

    def render(self, camera: Camera, options: RenderOptions) -> Render:
        parts = []
        for part in self.parts(options.controls.get(TIME, camera.time)):
            renderer = part.renderer
            raster = renderer.settings_for(part.model, camera, options)
            parts.append(renderer.kernels.project(part.model, raster).splats.clone())
        splats = torch.cat(parts)
        projected = Projected(torch.arange(len(splats), device=splats.device), splats)
        return renderer.frame_of(projected, camera, options.background, depth=True).render(
            sky=renderer.sky
        )

    def _scenes(self) -> Iterator[Scene]:
        return (shard_scene(self.run, self.setup, n, self.saved) for n in range(len(self.sizes)))
