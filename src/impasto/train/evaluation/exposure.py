"""Predicts a new view's exposure from its pose, and never from its photo.

A camera's automatic exposure follows what it points at, and the light changes slowly along a walk.
So the learned gains are regressed on pose by a Gaussian process. Its length and noise are those
with the least leave-one-out error, and where none beats the typical exposure, that is predicted.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import scipy
import torch
from torch import Tensor

from impasto.core.camera import Array, Camera, spread_indices
from impasto.core.protocols import Render, State
from impasto.core.view import Colour, squared_slopes
from impasto.core.vignetting import Vignetting, corner_slope, correction
from impasto.nerf.checkpoint import LOG_GAINS, VIGNETTING
from impasto.ops.learned_vignetting import LearnedVignetting
from impasto.run.folder import Run

LENGTHS, NOISES = (0.15, 0.3, 0.6, 1.2, 2.4), (0.02, 0.2, 1.0)
MOST_PHOTOS = 400
_OF_SPLATS = "parts.corrections.exposure.state"
_VIGNETTING_OF_SPLATS = "parts.corrections.exposure.vignetting"


@dataclass(frozen=True)
class ExposurePredictor:
    poses: Array  # [photos, 6]: each eye over `extent`, and its forward direction
    log_gains: Array  # [photos, 3]
    extent: float
    length: float
    known: list[int]  # the photos that the regression rests on
    weights: Array  # [known, 3]
    vignetting: Vignetting = field(default_factory=Vignetting)

    @classmethod
    def of(cls, run: Run) -> ExposurePredictor | None:
        """None if the run learned no exposures."""
        state, frame = run.load_shards()[0][0], run.manifest.frame
        if (log_gains := log_gains_in(state)) is None:
            return None
        cameras = [photo.camera.relative_to(np.array(frame.origin)) for photo in run.manifest.train]
        return replace(
            cls.fitted(cameras, log_gains, frame.extent), vignetting=vignetting_in(state)
        )

    @classmethod
    def fitted(
        cls, cameras: Sequence[Camera], log_gains: Array, extent: float
    ) -> ExposurePredictor:
        poses = np.array([_pose_of(camera, extent) for camera in cameras])
        known = spread_indices(len(cameras), MOST_PHOTOS)
        gaps, wanted = scipy.spatial.distance.cdist(poses[known], poses[known]), log_gains[known]
        least, best = np.square(wanted).sum(), (1.0, np.zeros_like(wanted))
        for length, noise in product(LENGTHS, NOISES):
            inverse = np.linalg.inv(np.exp(-gaps / length) + noise * np.eye(len(known)))
            weights = inverse @ wanted
            if (error := np.square(weights / inverse.diagonal()[:, None]).sum()) < least:
                least, best = error, (length, weights)
        return cls(poses, log_gains, extent, best[0], known, best[1])

    def gains(self, camera: Camera) -> Array:
        """[3]. From the very pose of some training photos, they are the mean of those photos'."""
        gaps = np.linalg.norm(self.poses - _pose_of(camera, self.extent), axis=1)
        if (same := gaps < 1e-9).any():
            return np.asarray(np.exp(self.log_gains[same].mean(axis=0)))
        return np.asarray(np.exp(np.exp(-gaps[self.known] / self.length) @ self.weights))

    def exposed(self, render: Render, camera: Camera, background: Colour) -> Tensor:
        """The background takes no gain."""
        both = torch.tensor([self.gains(camera).tolist(), background]).to(render.colour)
        gains, behind = both[..., None, None]
        if strength := self.vignetting.strength(camera):
            radii = squared_slopes(camera, gains.device) / corner_slope(camera)
            gains = gains / correction(strength, radii)
        return torch.addcmul(render.colour * gains, behind * (1 - gains), 1 - render.alpha)


def log_gains_in(state: State) -> Array | None:
    """[photos, 3], of any method."""
    if _OF_SPLATS in state.tensors:
        return state.tensors[_OF_SPLATS][0].numpy()
    of_field = state.tensors.get(LOG_GAINS)
    return None if of_field is None else of_field.T.double().numpy(force=True)


def vignetting_in(state: State) -> Vignetting:
    """Of any method."""
    saved = state.tensors.get(_VIGNETTING_OF_SPLATS, state.tensors.get(VIGNETTING))
    return LearnedVignetting(None, saved).value


def _pose_of(camera: Camera, extent: float) -> Array:
    return np.append(camera.eye / extent, camera.rotation[2])
