"""Small corrections to each photo's exposure and pose, learned beside the Gaussians.

Held-out photos get none. So whatever the corrections have in common is taken out after each step,
and the scene stays where, and as bright as, the capture says.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Array, Camera, rotation_of
from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.system.readback import Readback

EXPOSURE_RATE = 0.01  # of the logarithm of a channel's gain
POSE_RATE = 2e-4  # radians, and typical depths
POSES_FROM = 0.15  # progress; before it the scene is too coarse to say where a camera is
FINAL_RATE = 0.2  # of those
DECAY = 0.02  # of a correction at each visit, so that what no photo insists on does not drift
BETAS = (0.5, 0.95)  # a photo comes round only some tens of times


class PhotoParameters:
    """A row of numbers for each photo, under Adam, kept at right angles to some shared modes."""

    def __init__(self, modes: Array, lag: int = 1) -> None:
        """`modes` is [photos, numbers, M]. On a GPU, a gradient is followed `lag` views later."""
        self.arrays = np.zeros((4, *modes.shape[:2]))  # values, both moments, and visits
        directions, sizes, _ = np.linalg.svd(modes.reshape(-1, modes.shape[2]), False)
        self._basis = directions[:, sizes > 1e-9 * sizes[0]]
        self._readback = Readback(lag)

    @property
    def values(self) -> Array:
        values: Array = self.arrays[0]
        return values

    def descend(self, index: int, gradient: Array, rate: float, progress: float) -> None:
        values, first, second, visits = self.arrays[:, index]
        visits += 1
        first += (1 - BETAS[0]) * (gradient - first)
        second += (1 - BETAS[1]) * (gradient**2 - second)
        size = np.sqrt(second / (1 - BETAS[1] ** visits)) + 1e-30
        values -= FINAL_RATE**progress * (rate * first / size + DECAY * values)
        every = self.values.reshape(-1)
        every -= self._basis @ (every @ self._basis)

    def fetch(self, index: int, gradient: Tensor) -> tuple[int, Array] | None:
        """A photo's index and gradient: on a GPU, those of an earlier call, if there was one."""
        tagged = torch.cat([gradient.flatten(), gradient.new_full((1,), index)])
        arrived = self._readback.swap_without_waiting(tagged)
        if arrived is None or not np.isfinite(arrived).all():
            return None
        return round(arrived[-1]), np.reshape(arrived[:-1], gradient.shape)


class Exposures(PhotoParameters):
    """The logarithm of a gain on each of red, green and blue."""

    def __init__(self, photos: int) -> None:
        super().__init__(np.tile(np.eye(3), (photos, 1, 1)))

    def expose(self, index: int, colours: Tensor) -> None:
        colours *= self.gains(index, colours)

    def learn(
        self,
        index: int,
        colours: Tensor,
        d_colours: Tensor,
        progress: float,
        group: Group = SINGLE_PROCESS,
    ) -> None:
        """From the exposed colours [V, 3] and their gradient, which becomes the plain ones'."""
        fetched = self.fetch(index, group.sum((colours * d_colours).sum(dim=0)))
        d_colours *= self.gains(index, colours)
        if fetched is not None and progress < 1:
            self.descend(*fetched, EXPOSURE_RATE, progress)

    def gains(self, index: int, like: Tensor) -> Tensor:
        return torch.from_numpy(np.exp(self.values[index])).to(like, non_blocking=True)


class Poses(PhotoParameters):
    """A turn ω and a shift v in each camera's own axes: x ↦ exp(ω)·x + depth·v."""

    def __init__(self, cameras: Sequence[Camera], depth: float, batch_size: int = 1) -> None:
        """A batch's gradients come together, and none has arrived before the next batch."""
        self._cameras, self._depth = cameras, depth
        super().__init__(np.array([self._shared_modes(camera) for camera in cameras]), batch_size)

    def _shared_modes(self, camera: Camera) -> Array:
        """[6, 13]: turning, moving or scaling the world, and one change to every camera alike."""
        rotation, shift = camera.rotation, camera.camera_from_world[:, 3] / self._depth
        turning = np.vstack([rotation, np.cross(shift, rotation, axis=0)])
        moving = np.vstack([np.zeros((3, 4)), np.column_stack([rotation, shift])])
        return np.hstack([turning, moving, np.eye(6)])

    def corrected(self, index: int, camera: Camera) -> Camera:
        turn, shift = self.values[index].reshape(2, 3)
        pose = rotation_of(np.append(1, turn / 2)) @ camera.camera_from_world
        pose[:, 3] += self._depth * shift
        return replace(camera, camera_from_world=pose)

    def learn(self, index: int, d_pose: Tensor, progress: float) -> None:
        if (fetched := self.fetch(index, d_pose)) is None:
            return
        index, gradient = fetched
        # To first order, which is all that corrections of a fraction of a degree need.
        d_turn = np.cross(self._cameras[index].camera_from_world, gradient, axis=0).sum(axis=1)
        self.descend(index, np.append(d_turn, self._depth * gradient[:, 3]), POSE_RATE, progress)


class Corrections:
    """Whichever of the two a run uses."""

    PREFIX = "photos."

    def __init__(
        self, exposure: bool, poses: bool, saved: dict[str, Tensor], batch_size: int = 1
    ) -> None:
        self._wanted, self._saved, self._batch_size = (exposure, poses), saved, batch_size
        self.exposures: Exposures | None = None
        self.poses: Poses | None = None

    def attach(self, cameras: Sequence[Camera], depth: float) -> None:
        """A restored method meets its cameras only at its first step."""
        if self._parts() or not any(self._wanted):
            return
        self.exposures = Exposures(len(cameras)) if self._wanted[0] else None
        self.poses = Poses(cameras, depth, self._batch_size) if self._wanted[1] else None
        for name, part in self._parts().items():
            if name in self._saved:
                part.arrays[:] = self._saved[name].numpy()

    def tensors(self) -> dict[str, Tensor]:
        return self._saved | {n: torch.from_numpy(p.arrays) for n, p in self._parts().items()}

    def _parts(self) -> dict[str, PhotoParameters]:
        parts = {"exposures": self.exposures, "poses": self.poses}
        return {self.PREFIX + name: part for name, part in parts.items() if part is not None}
