"""Each photo's exposure and white balance, as the logarithm of a gain on red, green and blue."""

import numpy as np
import torch
from torch import Tensor

from impasto.core.files.schema import NonNegative
from impasto.splat.corrections.base import LearnedCorrection


class ExposureCorrection(LearnedCorrection):
    name = "exposure"

    lr: NonNegative = 0.01

    def setup(self) -> None:
        self.allocate(np.tile(np.eye(3), (len(self.context.views.cameras), 1, 1)))

    def gains(self, photo: int) -> Tensor:
        return torch.from_numpy(np.exp(self.values[photo]))

    def learn_gains(self, photo: int, d_log_gains: Tensor, progress: float) -> None:
        if (fetched := self.fetch(photo, d_log_gains)) is not None and progress < 1:
            self.step(*fetched, progress)
