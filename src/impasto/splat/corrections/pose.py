"""Pose refinement: a turn ω and a shift v in each camera's own axes, x ↦ exp(ω)·x + depth·v."""

from dataclasses import replace

import numpy as np
from torch import Tensor

from impasto.core.camera import Array, Camera, rotation_of
from impasto.core.config import Fraction
from impasto.core.files.schema import NonNegative
from impasto.core.protocols import ViewSource
from impasto.splat.corrections.base import LearnedCorrection
from impasto.splat.corrections.misalignment import typical_shift


class PoseCorrection(LearnedCorrection):
    """A small turn and shift of each photo's camera."""

    name = "pose"
    measure = "shift"

    lr: NonNegative = 2e-4
    """The learning rate, in radians and in typical depths."""

    start: Fraction = 0.15
    """The progress at which it begins. Before it, the scene is too coarse to say where a camera
    is."""

    min_shift: NonNegative = 0.11
    """It turns on only if small copies of the photos then lie this many pixels from their renders,
    or if this is 0. Right poses measure up to 0.06."""

    def setup(self) -> None:
        modes = np.array([self._shared_modes(camera) for camera in self.context.views.cameras])
        # A batch's gradients come together, and none has arrived before the next batch.
        self.allocate(modes, lag=self.context.setup.config.batch_size)

    def review(self, views: ViewSource, progress: float) -> None:
        if self.min_shift and progress >= self.start and self.measured is None:
            self.record(typical_shift(self.context.model.scene(), views))

    def _shared_modes(self, camera: Camera) -> Array:
        """[6, 13]: turning, moving or scaling the world, and one change to every camera alike."""
        rotation, shift = camera.rotation, camera.camera_from_world[:, 3] / self.context.depth
        turning = np.vstack([rotation, np.cross(shift, rotation, axis=0)])
        moving = np.vstack([np.zeros((3, 4)), np.column_stack([rotation, shift])])
        return np.hstack([turning, moving, np.eye(6)])

    def camera(self, photo: int, camera: Camera) -> Camera:
        if not self.values[photo].any():
            return camera
        turn, shift = self.values[photo].reshape(2, 3)
        pose = rotation_of(np.append(1, turn / 2)) @ camera.camera_from_world
        pose[:, 3] += self.context.depth * shift
        return replace(camera, camera_from_world=pose)

    def learns_pose(self, progress: float) -> bool:
        return progress >= self.start and (self.measured or 0.0) >= self.min_shift

    def learn_pose(self, photo: int, d_pose: Tensor, progress: float) -> None:
        if (fetched := self.fetch(photo, d_pose)) is None:
            return
        photo, gradient = fetched
        # To first order, which is all that corrections of a fraction of a degree need.
        pose = self.context.views.cameras[photo].camera_from_world
        d_turn = np.cross(pose, gradient, axis=0).sum(axis=1)
        self.step(photo, np.append(d_turn, self.context.depth * gradient[:, 3]), progress)
