"""A posed image, and the points that a capture offers to start from."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import ImageColor
from torch import Tensor

from impasto.core.camera import Array, Camera
from impasto.core.errors import ImpastoError

Colour = tuple[float, float, float]
BLACK, GREY = (0.0, 0.0, 0.0), (0.5, 0.5, 0.5)

CLIPPED = 250  # a level from which a pixel may have been brighter than its file can say
_LEVEL = torch.tensor(1 / 255, dtype=torch.float32, device="cpu")  # makes a product float32


@dataclass(frozen=True)
class View:
    name: str
    camera: Camera
    pixels: Tensor  # uint8 [3, H, W], or [4, H, W] with straight (not premultiplied) alpha
    mask: Tensor | None = None  # bool [H, W]: false where the photo is to be ignored
    gains: Colour | None = None  # that bring its colours to the capture's typical exposure
    vignetting: float = 0.0  # the gains grow outwards, by 1 + this · `squared_slopes`
    # float32 [2, h, w]: depth along the axis, and a confidence from 0 to 1. It covers the whole
    # photo at a size of its own, whichever pixels the view has.
    depth: Tensor | None = None

    @property
    def has_alpha(self) -> bool:
        return len(self.pixels) == 4

    def of_rows(self, top: int, bottom: int) -> "View":
        camera = replace(self.camera, cy=self.camera.cy - top, height=bottom - top)
        mask = None if self.mask is None else self.mask[top:bottom]
        return replace(self, camera=camera, pixels=self.pixels[:, top:bottom], mask=mask)

    def strided(self, stride: int, left: int, top: int) -> "View":
        mask = None if self.mask is None else self.mask[top::stride, left::stride]
        pixels = self.pixels[:, top::stride, left::stride]
        return replace(
            self, camera=self.camera.strided(stride, left, top), pixels=pixels, mask=mask
        )

    def opaque(self) -> Tensor:
        """bool [H, W]: the pixels that are more than half opaque, and not masked out."""
        opaque = self.pixels[3] > 127 if self.has_alpha else torch.ones_like(self.pixels[0]).bool()
        return opaque if self.mask is None else opaque & self.mask

    def target_for(self, image: Tensor, background: Colour) -> Tensor:
        """What `image` should have been: the photo, or itself where that is masked out."""
        photo, pixels = self.exposed(), self.pixels
        if self.gains is not None:
            # A clipped highlight says only that the scene is at least so bright.
            clipped = (pixels[:3] >= CLIPPED) & (pixels[3:] >= CLIPPED).all(dim=0)
            photo[:3] = photo[:3].maximum(torch.where(clipped, image.clamp(max=1), 0))
        photo = _composited(photo, background)
        return photo if self.mask is None else torch.where(self.mask, photo, image)

    def over(self, background: Colour) -> Tensor:
        """The image over a plain background: float32 [3, H, W], in [0, 1] but for its gains."""
        return _composited(self.exposed(), background)

    def target_values(self, background: Colour) -> list[float]:
        """The fields of `struct TargetSettings` in core/math/target.h."""
        gains, clipped = ((1.0, 1.0, 1.0), 256) if self.gains is None else (self.gains, CLIPPED)
        return [*gains, *background, clipped, self.vignetting, *intrinsics_values(self.camera)]

    def exposed(self) -> Tensor:
        """`pixels` in float32, over 255 and with the gains on their colours."""
        image = self.pixels * _LEVEL
        for plane, gain in zip(image, self.gains or (), strict=False):
            plane.mul_(gain)
        if self.vignetting:
            image[:3] *= 1 + self.vignetting * squared_slopes(self.camera, image.device)
        return image


def slopes_of(camera: Camera, device: torch.device | str = "cpu") -> tuple[Tensor, Tensor]:
    """x [W] and y [H, 1] of each pixel's ray, at a depth of one."""
    x, y = (torch.arange(n, device=device) + 0.5 for n in (camera.width, camera.height))
    return (x - camera.cx) / camera.fx, (y[:, None] - camera.cy) / camera.fy


def squared_slopes(camera: Camera, device: torch.device | str = "cpu") -> Tensor:
    """[H, W]: the squared tangent of the angle between each pixel's ray and the optical axis."""
    x, y = slopes_of(camera, device)
    return x.square() + y.square()


def squared_slopes_at(camera: Camera, x: Tensor, y: Tensor) -> Tensor:
    """A place outside the image counts as the nearest one inside."""
    across = (x.clamp(0, camera.width) - camera.cx) / camera.fx
    down = (y.clamp(0, camera.height) - camera.cy) / camera.fy
    return across.square() + down.square()


def intrinsics_values(camera: Camera) -> list[float]:
    """The fields of `struct Intrinsics` in core/math/target.h."""
    return [camera.cx, camera.cy, 1 / camera.fx, 1 / camera.fy, camera.width, camera.height]


def _composited(image: Tensor, background: Colour) -> Tensor:
    if len(image) == 3:
        return image
    behind = torch.tensor(background).to(image, non_blocking=True)
    return torch.lerp(behind[:, None, None], image[:3], image[3:])


@dataclass(frozen=True)
class SeedPoints:
    positions: Array  # [N, 3]
    colours: NDArray[np.uint8]  # [N, 3]


def psnr_of(mean_squared_error: float) -> float:
    """In dB, for images in [0, 1]. Equal images score 100, so that means stay finite."""
    return -10 * math.log10(max(mean_squared_error, 1e-10))


def parse_colour(name: str) -> Colour:
    try:
        red, green, blue = (min(level, 255) / 255 for level in ImageColor.getrgb(name)[:3])
    except ValueError as error:
        raise ImpastoError(
            f"--background {name!r} is not a colour. Give a name such as white, or #rrggbb."
        ) from error
    return red, green, blue
