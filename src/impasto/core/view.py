"""A posed image, and the points that a capture offers to start from."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from impasto.core.camera import Array, Camera

Colour = tuple[float, float, float]


@dataclass(frozen=True)
class View:
    name: str
    camera: Camera
    pixels: Tensor  # uint8 [3, H, W], or [4, H, W] with straight (not premultiplied) alpha

    @property
    def has_alpha(self) -> bool:
        return len(self.pixels) == 4

    def over(self, background: Colour) -> Tensor:
        """The image over a plain background: float32 [3, H, W] in [0, 1]."""
        image = self.pixels.float().mul_(1 / 255)
        if not self.has_alpha:
            return image
        return torch.lerp(image.new_tensor(background)[:, None, None], image[:3], image[3:])


@dataclass(frozen=True)
class SeedPoints:
    positions: Array  # [N, 3]
    colours: NDArray[np.uint8]  # [N, 3]
