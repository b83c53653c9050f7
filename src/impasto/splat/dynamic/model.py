"""Gaussians in space and time: a slice before `project`, and its gradient after."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from impasto.core.arrays.splats import ABSGRAD
from impasto.core.camera import Camera
from impasto.core.gaussians import FactoredGaussians, Gaussians, MovingGaussians
from impasto.core.protocols import ViewSource
from impasto.splat.config import DynamicConfig
from impasto.splat.dynamic import priors
from impasto.splat.dynamic.conversion import from_motion
from impasto.splat.dynamic.flow import Flow, Flows
from impasto.splat.dynamic.scene import RotorScene
from impasto.splat.dynamic.timeline import Timeline
from impasto.splat.model import Model, Snapshot, SplatGradients
from impasto.splat.optimizer import Adam
from impasto.splat.size_limits import LONGEST_LIFE

_LOCAL_VELOCITIES = "local_velocities"
# Each row's absgrad in the photos that have flow there, and in those whose flow it does not follow.
FLOW_SEEN, FLOW_MISSED = "flow_seen", "flow_missed"
_MISSED_BY = 0.7, 0.1  # pixels of the flow, and that share of its length


@dataclass(eq=False)
class DynamicModel(Model[MovingGaussians]):
    """A Gaussian with the longest life is still: it keeps that life, and gains no velocity."""

    timeline: Timeline
    flows: Flows | None = None

    updates_after_refining = True

    @property
    def _dynamic(self) -> DynamicConfig:
        assert self.config.dynamic is not None
        return self.config.dynamic

    def setup(self, views: ViewSource) -> None:
        self.flows = Flows(views, self.initial.depth) if self._dynamic.flow_weight else None

    def is_still(self, log_lives: Tensor) -> Tensor:
        return log_lives > math.log(LONGEST_LIFE * self.initial.depth / 2)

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
        if self.flows is not None and view.has_absgrad and (flow := self.flows.of(view.photo)):
            d_velocities += self._flow_gradient(view, flow)
        time = self.timeline.length_at(view.raster.camera.time)
        gradients = kernels.slice_backward(moving, time, rows, d_slice, d_velocities)
        logits = moving.opacity_logits.index_select(0, rows)
        gradients.opacity_logits.add_(
            priors.entropy_gradient(logits, config.entropy_weight / count)
        )
        return gradients, d_pose

    def _flow_gradient(self, view: SplatGradients, flow: Flow) -> Tensor:
        """Of a Huber loss between each splat's motion and the flow at its centre, by its velocity.

        A splat counts by its absgrad. So a hidden one is left alone, and the flow pulls each as
        hard, beside the photo, whatever its size.
        """
        (now, _, velocities), rows = view.snapshot, view.rows
        assert velocities is not None
        means, gap = now.means.index_select(0, rows), self.timeline.between(*flow[:2])
        errors, lengths, scales = flow.errors(means, means + gap * velocities.index_select(0, rows))
        zoom, misses = view.raster.camera.fx / flow.camera.fx, torch.hypot(*errors.unbind(1))
        weights = torch.hypot(*view.d_splats[:, ABSGRAD].unbind(1)).mul_(zoom).mul_(scales > 0)
        missed = misses > _MISSED_BY[0] + _MISSED_BY[1] * lengths
        self.table.buffer(FLOW_SEEN).index_add_(0, rows, weights)
        self.table.buffer(FLOW_MISSED).index_add_(0, rows, weights * missed)
        pulls = weights * scales / misses.clamp_(min=1) * (self._dynamic.flow_weight * gap)
        return flow.in_the_world(errors * pulls[:, None])

    @contextmanager
    def constraining(
        self, rows: Tensor, optimizer: Adam[MovingGaussians], progress: float
    ) -> Iterator[None]:
        """A turn into time moves a Gaussian by the angle times its life. At one rate for all, the
        lasting ones would shake, so each is turned only as far as moves it like its mean."""
        moving = self.table.gaussians
        before, log_lives = moving.rotors.index_select(0, rows), moving.log_scales[:, 3]
        still = self.is_still(old_lives := log_lives.index_select(0, rows))
        yield
        after, longest = moving.rotors.index_select(0, rows), LONGEST_LIFE * self.initial.depth / 3
        new_lives = log_lives.index_select(0, rows).clamp_(max=math.log(longest))
        log_lives.index_copy_(0, rows, old_lives.where(still, new_lives))
        lives = new_lives.exp_().clamp_(max=self.timeline.span / 2)
        quats_lr = optimizer.quats_lr(progress) or math.inf
        reach = self._dynamic.velocity_lr * optimizer.means_lr(progress) / quats_lr
        shares = lives.reciprocal_().mul_(reach).clamp_(max=1.0).masked_fill_(still, 0)
        after[:, 4:] = torch.lerp(before[:, 4:], after[:, 4:], shares[:, None])
        moving.rotors.index_copy_(0, rows, after)
        log_lives.clamp_(min=math.log(self.timeline.shortest_life))

    def update_constraints(self, cameras: Sequence[Camera]) -> None:
        super().update_constraints(cameras)
        moving = self.table.gaussians
        still = self.is_still(moving.log_scales[:, 3])
        local = priors.local_velocities(self.renderer.kernels, moving, still)
        self.table.attributes[_LOCAL_VELOCITIES] = local

    def append(self, gaussians: Gaussians) -> None:
        lasting = self.timeline.still(len(gaussians.means), self.initial.depth)
        self.table.append(from_motion(gaussians, lasting, self.timeline.span))

    def always_faint(self, rows: Tensor, opacity: float) -> Tensor:
        """A solid Gaussian is faint too, while it fades in or out."""
        return rows[self.table.gaussians.opacity_logits[rows].sigmoid() < opacity]
