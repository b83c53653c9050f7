"""Each photo's exposure and white balance, as the logarithm of a gain on red, green and blue,
and the vignetting of each lens."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from torch import Tensor

from impasto.core.camera import Array, spread_indices
from impasto.core.config import Fraction
from impasto.core.exposure import median_gains
from impasto.core.files.schema import NonNegative
from impasto.core.protocols import RenderOptions, ViewSource, view_within
from impasto.core.view import View
from impasto.core.vignetting import MEAN_SQUARE, corner_slope, devignetted, measured_vignetting
from impasto.ops.learned_vignetting import LearnedVignetting
from impasto.splat.corrections.base import LearnedCorrection
from impasto.splat.render.renderer import Frame
from impasto.splat.sampling import Target

_PHOTOS, _SIDE = 32, 128  # that are measured, and their pixels
_VIGNETTING = "vignetting"


class ExposureCorrection(LearnedCorrection):
    """A gain on red, green and blue for each photo."""

    name = "exposure"
    measure = "spread"

    lr: NonNegative = 0.01
    decide_at: Fraction = 0.15
    """The progress at which the exposures of photos with alpha are measured."""

    min_spread: NonNegative = 0.05
    """If they spread less than this, learning ends. A cut-out subject has no surroundings by which
    to tell its sheen from exposure."""

    def setup(self) -> None:
        self.allocate(np.tile(np.eye(3), (len(self.context.views.cameras), 1, 1)))
        config = self.context.setup.config.vignetting
        self._vignetting = LearnedVignetting.start(config, self.context.views.cameras)

    def state_dict(self) -> Mapping[str, Tensor]:
        return {**super().state_dict(), _VIGNETTING: self._vignetting.state()}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        super().load_state_dict(state)
        if _VIGNETTING in state:
            config = self.context.setup.config.vignetting
            self._vignetting = LearnedVignetting(config, state[_VIGNETTING])

    def initialise(self) -> None:
        """A scene from --init can say at once how each photo was exposed. And it must, for the
        methods that take no step of Adam on it."""
        model, views = self.context.model, self.context.views
        if model.initial.trained:
            if self._vignetting.is_learning:
                self._vignetting.keep(measured_vignetting(model.scene(), views))
            self.values[:] = self._log_gains(views, range(len(self.values)))
            self.remove_shared_modes()

    def review(self, views: ViewSource, progress: float) -> None:
        undecided = self.min_spread and progress >= self.decide_at and self.measured is None
        if undecided and not self._vignetting.is_strong and view_within(views, 0, _SIDE).has_alpha:
            photos = spread_indices(len(self.values), _PHOTOS)
            self.record(self._log_gains(views, photos).std(axis=0).max())
            if self._is_locked:
                self.values[:] = 0
                self._vignetting.give_up()

    @property
    def _is_locked(self) -> bool:
        return self.measured is not None and self.measured < self.min_spread

    def _log_gains(self, views: ViewSource, photos: Sequence[int]) -> Array:
        """The logarithms [photos, 3] of the gains that take the scene to each."""
        scene, gains = self.context.model.scene(), []
        for photo in photos:
            view = view_within(views, photo, _SIDE)
            view = devignetted(view, self._vignetting.value, view.camera)
            render = scene.render(view.camera, RenderOptions())
            solid = ((render.alpha.cpu() > 0.95) & view.opaque().cpu()).numpy()
            pair = render.colour.clamp(0, 1), view.over((0.0, 0.0, 0.0))
            gains.append(median_gains(*(image.cpu().numpy()[:, solid] for image in pair)))
        return np.log(gains)

    def view(self, target: Target) -> View:
        if self._is_locked:
            return target.view
        red, green, blue = np.exp(-self.values[target.photo]).tolist()
        exposed = replace(target.view, gains=(red, green, blue))
        return devignetted(exposed, self._vignetting.value, target.whole_camera)

    def observe(self, frame: Frame, target: Target, d_splats: Tensor) -> None:
        """Dividing the photo by a gain is multiplying the splats by it. The gradient is that of the
        latter, since the former could lower any loss by darkening the photo."""
        if self._is_locked:
            return
        setup = self.context.setup
        sums = setup.group.sum(setup.kernels.gain_gradient(frame.splats, d_splats, frame.camera))
        if (fetched := self.fetch(target.photo, sums)) is not None and target.progress < 1:
            photo, (*colours, radial) = fetched
            self.step(photo, np.array(colours), target.progress)
            camera = self.context.views.cameras[photo]
            radial = radial / corner_slope(camera) - MEAN_SQUARE * sum(colours)
            self._vignetting.step(self._vignetting.value.lens(camera), radial, target.progress)
