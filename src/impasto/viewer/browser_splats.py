"""Hands a scene's Gaussians to one browser, to draw by itself."""

import time
from collections.abc import Mapping

import numpy as np
import torch
import viser

from impasto.core.gaussians import SH_CONSTANT
from impasto.ops.reference.projection import factored
from impasto.viewer.state import Client, ViewerState

_SECONDS_A_GAUSSIAN = 5e-5  # between copies of a training scene: under a megabyte a second
_LARGEST_HALF = 6e4  # covariances travel as float16


class BrowserSplats:
    def __init__(self, client: Client, state: ViewerState) -> None:
        self._client, self._state = client, state
        self._handle: viser.GaussianSplatHandle | None = None
        self._sent, self._due = (-1, -1), 0.0
        self._controls: Mapping[str, float] = {}

    def is_stale(self, controls: Mapping[str, float]) -> bool:
        trim, scene = self._sent
        changed = scene != self._state.scene_number and time.monotonic() >= self._due
        asked = (trim, self._controls) != (self._state.trim_number, controls)
        return self._handle is None or asked or changed

    def send(self, controls: Mapping[str, float]) -> None:
        state, coordinates = self._state, self._state.coordinates
        gaussians, self._controls = state.scene.gaussians(controls), controls
        assert gaussians is not None
        factors = factored(gaussians).factors
        factors = torch.from_numpy(coordinates.scale * coordinates.axes).to(factors) @ factors
        covariances = (factors @ factors.mT).clamp(-_LARGEST_HALF, _LARGEST_HALF)
        self._handle = self._client.scene.add_gaussian_splats(
            "/splats",
            centers=coordinates.from_scene(gaussians.means.double().numpy(force=True)).astype(
                np.float32
            ),
            covariances=covariances.numpy(force=True),
            rgbs=(0.5 + SH_CONSTANT * gaussians.sh[:, 0]).clamp(0, 1).numpy(force=True),
            opacities=gaussians.opacity_logits.sigmoid()[:, None].numpy(force=True),
        )
        self._sent = state.trim_number, state.scene_number
        self._due = time.monotonic() + _SECONDS_A_GAUSSIAN * len(factors)

    def remove(self) -> None:
        if self._handle is not None:
            self._handle.remove()
            self._handle = None
