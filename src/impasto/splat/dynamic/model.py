"""Gaussians in space and time: a slice before `project`, and its gradient after."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.gaussians import FactoredGaussians, Gaussians, MovingGaussians
from impasto.splat.config import DynamicConfig
from impasto.splat.dynamic import priors
from impasto.splat.dynamic.conversion import from_motion
from impasto.splat.dynamic.scene import RotorScene
from impasto.splat.dynamic.timeline import Timeline
from impasto.splat.model import Model, Snapshot, SplatGradients
from impasto.splat.motion import Motion
from impasto.splat.optimizer import Adam
from impasto.splat.size_limits import LONGEST_LIFE

_LOCAL_VELOCITIES = "local_velocities"


@dataclass(eq=False)
class DynamicModel(Model[MovingGaussians]):
    timeline: Timeline

    updates_after_refining = True

    @property
    def _dynamic(self) -> DynamicConfig:
        assert self.config.dynamic is not None
        return self.config.dynamic

    def values(self) -> dict[str, Any]:
        return {"timeline": asdict(self.timeline)}

    def scene(self) -> RotorScene:
        return RotorScene(self.table.gaussians, self.timeline, self.renderer, self.up)

    def at(self, gaussians: MovingGaussians, time: float) -> Snapshot:
        now, velocities, alive = self.renderer.kernels.slice(
            gaussians, self.timeline.length_at(time)
        )
        return Snapshot(now, alive, velocities)

    def backward(
        self, view: SplatGradients, *, pose: bool
    ) -> tuple[MovingGaussians, Tensor | None]:
        kernels, moving, rows = self.renderer.kernels, self.table.gaussians, view.rows
        (now, _, velocities), config, count = view.snapshot, self._dynamic, max(1, view.visible)
        assert velocities is not None
        d_slice, d_pose = kernels.project_backward(
            FactoredGaussians._make(now), view.raster, rows, view.d_splats, pose=pose
        )
        d_velocities = priors.consistency_gradient(
            velocities.index_select(0, rows),
            self.table.attributes[_LOCAL_VELOCITIES].index_select(0, rows),
            config.consistency_weight / count,
        )
        time = self.timeline.length_at(view.raster.camera.time)
        gradients = kernels.slice_backward(moving, time, rows, d_slice, d_velocities)
        logits = moving.opacity_logits.index_select(0, rows)
        gradients.opacity_logits.add_(
            priors.entropy_gradient(logits, config.entropy_weight / count)
        )
        return gradients, d_pose

    @contextmanager
    def constraining(
        self, rows: Tensor, optimizer: Adam[MovingGaussians], progress: float
    ) -> Iterator[None]:
        """A turn into time moves a Gaussian by the angle times its life. At one rate for all, the
        lasting ones would shake, so each is turned only as far as moves it like its mean."""
        moving = self.table.gaussians
        before = moving.rotors.index_select(0, rows)
        yield
        after, log_lives = moving.rotors.index_select(0, rows), moving.log_scales[:, 3]
        lives = log_lives.index_select(0, rows).exp_().clamp_(max=self.timeline.span / 2)
        quats_lr = optimizer.quats_lr(progress) or math.inf
        reach = self._dynamic.velocity_lr * optimizer.means_lr(progress) / quats_lr
        shares = lives.reciprocal_().mul_(reach).clamp_(max=1.0)
        after[:, 4:] = torch.lerp(before[:, 4:], after[:, 4:], shares[:, None])
        moving.rotors.index_copy_(0, rows, after)
        log_lives.clamp_(min=math.log(self.timeline.shortest_life))

    def update_constraints(self, cameras: Sequence[Camera]) -> None:
        super().update_constraints(cameras)
        local = priors.local_velocities(self.renderer.kernels, self.table.gaussians)
        self.table.attributes[_LOCAL_VELOCITIES] = local

    def append(self, gaussians: Gaussians) -> None:
        lasting = Motion.still(len(gaussians.means), LONGEST_LIFE, self.timeline.time_range)
        self.table.append(from_motion(gaussians, lasting, self.timeline.span))

    def always_faint(self, rows: Tensor, opacity: float) -> Tensor:
        """A solid Gaussian is faint too, while it fades in or out."""
        return rows[self.table.gaussians.opacity_logits[rows].sigmoid() < opacity]
