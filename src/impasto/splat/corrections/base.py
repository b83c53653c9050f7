"""What a correction is, and the learned row for each photo that ours keep.

Whatever the corrections have in common is taken out after each step, so the scene stays where, and
as bright as, the capture says.
"""

from collections import deque
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Array, Camera
from impasto.core.config import Beta, Fraction
from impasto.core.files.schema import NonNegative, Positive
from impasto.core.protocols import ViewSource
from impasto.core.system.readback import Readback
from impasto.core.view import View
from impasto.ops.reference.pipeline import adam_step
from impasto.splat.part import Part
from impasto.splat.render.renderer import Frame
from impasto.splat.sampling import Target

_UNMEASURED = -1.0


class Correction(Part):
    """State for each photo, which changes its camera or its image."""

    def initialise(self) -> None:
        """Called after `setup`, in a new run only."""

    def camera(self, photo: int, camera: Camera) -> Camera:
        return camera

    def learns_pose(self, progress: float) -> bool:
        return False

    def learn_pose(self, photo: int, d_pose: Tensor, progress: float) -> None:
        """From the gradient [3, 4] of the corrected `camera_from_world`."""

    def view(self, target: Target) -> View:
        """The photo as the render is to be compared with it."""
        return target.view

    def observe(self, frame: Frame, target: Target, d_splats: Tensor) -> None:
        """Learn from one view's gradients [V, 12], from before the regularizers."""

    def review(self, views: ViewSource, progress: float) -> None:
        """Called every `refine.every` views, for work that is too dear for each step."""


class LearnedCorrection(Correction):
    """A row of numbers for each photo, under Adam, kept at right angles to some shared modes."""

    lr: NonNegative
    """The learning rate."""

    decay: Positive = 0.2
    """The factor by which that rate falls over the run."""

    weight_decay: Fraction = 0.02
    """The share that is lost at each visit, so that what no photo insists on does not drift."""

    betas: tuple[Beta, Beta] = (0.5, 0.95)
    """Adam's. They are low, because a photo comes round only some tens of times."""

    # The checkpoint's key for a number that says whether learning is needed. It is measured once.
    measure: ClassVar[str]

    def allocate(self, modes: Array, lag: int = 1) -> None:
        """`modes` is [photos, numbers, M]. On a GPU, a gradient is followed `lag` views later."""
        self._state = np.zeros((4, *modes.shape[:2]))  # values, both moments, and visits
        directions, sizes, _ = np.linalg.svd(modes.reshape(-1, modes.shape[2]), False)
        self._basis = directions[:, sizes > 1e-9 * sizes[0]]
        self._readback, self._coming = Readback(lag), deque[int]()
        self.measured: float | None = None

    @property
    def values(self) -> Array:
        values: Array = self._state[0]
        return values

    def state_dict(self) -> Mapping[str, Tensor]:
        measured = _UNMEASURED if self.measured is None else self.measured
        return {
            "state": torch.from_numpy(self._state),
            self.measure: torch.tensor([measured], dtype=torch.float64),
        }

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        if state:
            self._state[:] = state["state"].numpy()
        if (measured := float(state.get(self.measure, _UNMEASURED))) != _UNMEASURED:
            self.measured = measured

    def record(self, measured: float) -> None:
        """Every rank takes the largest of theirs."""
        own = torch.tensor(measured, dtype=torch.float64)
        self.measured = float(self.context.setup.group.max(own))

    def fetch(self, photo: int, gradient: Tensor) -> tuple[int, Array] | None:
        """A photo's index and gradient: on a GPU, those of an earlier call, if there was one."""
        self._coming.append(photo)
        if (arrived := self._readback.swap_without_waiting(gradient)) is None:
            return None
        photo = self._coming.popleft()
        return (photo, np.array(arrived)) if np.isfinite(arrived).all() else None

    def step(self, photo: int, gradient: Array, progress: float) -> None:
        values, first, second, visits = self._state[:, photo]
        first[:], second[:], change = adam_step(first, second, gradient, self.betas)
        visits += 1
        change *= np.sqrt(1 - self.betas[1] ** visits)  # only the second moment's bias is corrected
        values -= self.decay**progress * (self.lr * change + self.weight_decay * values)
        self.remove_shared_modes()

    def remove_shared_modes(self) -> None:
        every = self.values.reshape(-1)
        every -= self._basis @ (every @ self._basis)
