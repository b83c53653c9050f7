"""Each photo's exposure and white balance, as the logarithm of a gain on red, green and blue."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Array, spread_indices
from impasto.core.config import Fraction
from impasto.core.exposure import median_gains
from impasto.core.files.schema import NonNegative
from impasto.core.protocols import RenderOptions, ViewSource, view_within
from impasto.core.view import View
from impasto.splat.corrections.base import LearnedCorrection
from impasto.splat.render.renderer import Frame
from impasto.splat.sampling import Target

_PHOTOS, _SIDE = 32, 128  # that are measured, and their pixels
_SPREAD, _UNMEASURED = "spread", -1.0


class ExposureCorrection(LearnedCorrection):
    name = "exposure"

    lr: NonNegative = 0.01
    # A cut-out subject has no surroundings by which to tell its sheen from exposure. So for photos
    # with alpha, learning ends if their measured exposures then spread less than this.
    decide_at: Fraction = 0.15
    min_spread: NonNegative = 0.05

    def setup(self) -> None:
        self.allocate(np.tile(np.eye(3), (len(self.context.views.cameras), 1, 1)))
        self._spread = _UNMEASURED

    def state_dict(self) -> Mapping[str, Tensor]:
        return {**super().state_dict(), _SPREAD: torch.tensor([self._spread], dtype=torch.float64)}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(state)
        self._spread = float(state.get(_SPREAD, _UNMEASURED))

    def initialise(self) -> None:
        """A scene from --init can say at once how each photo was exposed. And it must, for the
        methods that take no step of Adam on it."""
        if self.context.model.initial.trained:
            self.values[:] = self._measured(self.context.views, range(len(self.values)))
            self.remove_shared_modes()

    def review(self, views: ViewSource, progress: float) -> None:
        undecided = self.min_spread and progress >= self.decide_at and self._spread == _UNMEASURED
        if undecided and view_within(views, 0, _SIDE).has_alpha:
            spread = (
                self._measured(views, spread_indices(len(self.values), _PHOTOS)).std(axis=0).max()
            )
            self._spread = float(self.context.setup.group.max(torch.tensor(spread)))
            if self._is_locked:
                self.values[:] = 0

    @property
    def _is_locked(self) -> bool:
        return 0 <= self._spread < self.min_spread

    def _measured(self, views: ViewSource, photos: Sequence[int]) -> Array:
        """The logarithms [photos, 3] of the gains that take the scene to each."""
        scene, gains = self.context.model.scene(), []
        for photo in photos:
            view = view_within(views, photo, _SIDE)
            render = scene.render(view.camera, RenderOptions())
            solid = ((render.alpha.cpu() > 0.95) & view.opaque().cpu()).numpy()
            pair = render.colour.clamp(0, 1), view.over((0.0, 0.0, 0.0))
            gains.append(median_gains(*(image.cpu().numpy()[:, solid] for image in pair)))
        return np.log(gains)

    def view(self, target: Target) -> View:
        if self._is_locked:
            return target.view
        red, green, blue = np.exp(-self.values[target.photo]).tolist()
        return replace(target.view, gains=(red, green, blue))

    def observe(self, frame: Frame, target: Target, d_splats: Tensor) -> None:
        """Dividing the photo by a gain is multiplying the splats by it. The gradient is that of the
        latter, since the former could lower any loss by darkening the photo."""
        if self._is_locked:
            return
        setup = self.context.setup
        gradient = setup.group.sum(setup.kernels.gain_gradient(frame.splats, d_splats))
        if (fetched := self.fetch(target.photo, gradient)) is not None and target.progress < 1:
            self.step(*fetched, target.progress)
