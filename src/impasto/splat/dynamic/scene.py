"""Moving Gaussians as Scenes: as they are trained, and as files hold them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from impasto.core.camera import Array, Camera
from impasto.core.gaussians import Gaussians, MovingGaussians, take_rows
from impasto.core.protocols import TIME, Control, Render, RenderOptions, Scene
from impasto.core.timing import TimeRange
from impasto.core.trim import Trim
from impasto.splat.dynamic.conversion import to_motion
from impasto.splat.dynamic.timeline import Timeline
from impasto.splat.motion import Motion
from impasto.splat.render.renderer import Renderer
from impasto.splat.scene import SplatScene, bounds_of, degree_control


@dataclass(frozen=True)
class MovingScene(SplatScene):
    """`model` has each Gaussian at its peak, which is also where a trim judges it."""

    motion: Motion = field(kw_only=True)

    @classmethod
    def of(cls, still: SplatScene, motion: Motion) -> MovingScene:
        settings = still.kernels, still.near, still.up, still.antialiased, motion.time_range
        motion = motion.to(still.model.means.device)
        return cls(still.model, *settings, motion=motion, group=still.group, sky=still.sky)

    def at(self, time: float) -> SplatScene:
        """That moment, held still."""
        return self.with_model(take_rows(*self.motion.living(self.model, time)))

    def gaussians(self, controls: Mapping[str, float] | None = None) -> Gaussians:
        return self.at(controls[TIME]).model if controls and TIME in controls else self.model

    def trimmed(self, trim: Trim) -> MovingScene:
        if not trim:
            return self
        kept = self._kept(trim)
        return replace(self, model=take_rows(self.model, kept), motion=self.motion.of_rows(kept))

    def render(self, camera: Camera, options: RenderOptions) -> Render:
        now, alive = self.motion.living(self.model, camera.time)
        return self.renderer.render(now, camera, options, alive, self.motion.velocities)


@dataclass(frozen=True)
class RotorScene:
    model: MovingGaussians
    timeline: Timeline
    renderer: Renderer
    up: Array

    @property
    def time_range(self) -> TimeRange:
        return self.timeline.time_range

    @cached_property
    def plain(self) -> MovingScene:
        gaussians, motion = to_motion(self.model, self.timeline.span, self.time_range)
        kernels = self.renderer.kernels
        still = SplatScene(
            gaussians, kernels, self.renderer.near, self.up, self.renderer.antialiased
        )
        return MovingScene.of(
            replace(still, group=self.renderer.group, sky=self.renderer.sky), motion
        )

    def bounds(self) -> Array:
        return bounds_of(self.model.means[:, :3])

    def controls(self) -> Sequence[Control]:
        return [degree_control(self.model)]

    def gaussians(self, controls: Mapping[str, float] | None = None) -> Gaussians:
        return self.plain.gaussians(controls)

    def trimmed(self, trim: Trim) -> RotorScene | MovingScene:
        return self.plain.trimmed(trim) if trim else self

    def render(self, camera: Camera, options: RenderOptions) -> Render:
        time = self.timeline.length_at(camera.time)
        now, velocities, alive = self.renderer.kernels.slice(self.model, time)
        return self.renderer.render(now, camera, options, alive, velocities, self.timeline.span)


def plain(scene: Scene) -> Scene:
    """As a file would hold it."""
    return scene.plain if isinstance(scene, RotorScene) else scene


def held_at(scene: Scene, time: float) -> Scene:
    moving = plain(scene)
    return moving.at(time) if isinstance(moving, MovingScene) else scene
