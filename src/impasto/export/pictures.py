"""The layer that `render` was asked for, as pixels."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.options import VideoOptions
from impasto.core.protocols import MEDIAN_DEPTH, NORMAL, Render, RenderOptions, Scene
from impasto.core.view import Colour
from impasto.run.pictures import as_pixels
from impasto.run.viewing.layers import depth_picture, nearness_range, normal_picture, surface_depth
from impasto.run.viewing.layout import small_renders
from impasto.run.viewing.opened import OpenedScene

DEPTH_LEVELS = 65535
_FURTHEST = 10  # typical depths, that a depth map must reach


@dataclass(frozen=True)
class Step:
    """The length that one pixel, or one level of a depth map, stands for."""

    length: float
    in_metres: bool  # or else in the capture's own unit

    @classmethod
    def of(cls, length: float, opened: OpenedScene) -> "Step":
        metres = opened.metres
        return cls(length * metres if metres else length / opened.unit, bool(metres))

    def rounded_up(self) -> "Step":
        """To a power of ten."""
        return replace(self, length=10.0 ** math.ceil(math.log10(self.length)))

    @property
    def name(self) -> str:
        return "m" if self.in_metres else "units"

    def __str__(self) -> str:
        return f"{self.length:.4g} {self.name}"


class LayerPainter:
    """All of a flight's frames share one scale of depth."""

    def __init__(
        self,
        opened: OpenedScene,
        scene: Scene,
        cameras: Sequence[Camera],
        options: VideoOptions,
        *,
        exact: bool,
    ) -> None:
        """If `exact`, depth is a plane of 16 bits, and otherwise it is in colours."""
        self._scene, self._options = scene, options
        self.depth_step: Step | None = None
        if options.layer == "depth":
            depths = torch.cat([surface_depth(own) for _, own in small_renders(scene, cameras)])
            self._range = nearness_range(depths)
            typical = (
                float(depths[depths > 0].median()) if depths.any() else opened.framing.distance
            )
            if exact:
                self.depth_step = Step.of(_FURTHEST * typical / DEPTH_LEVELS, opened).rounded_up()
                self._level = self.depth_step.length / Step.of(1, opened).length

    def __call__(self, camera: Camera, background: Colour) -> Tensor:
        layer = self._options.layer
        layers = {"colour": (), "depth": (MEDIAN_DEPTH,), "normal": (NORMAL,)}[layer]
        render = self._scene.render(camera, RenderOptions(background, layers=layers))
        if layer == "colour":
            return with_alpha(render) if self._options.is_transparent else render.colour
        if layer == "normal":
            return normal_picture(render, camera)
        if self.depth_step is None:
            return depth_picture(surface_depth(render), *self._range)
        levels = (surface_depth(render) / self._level).round()
        return levels.where(levels <= DEPTH_LEVELS, 0)


def with_alpha(render: Render) -> Tensor:
    """Over black, a colour comes multiplied by its alpha."""
    return torch.cat([render.colour / render.alpha.clamp(min=1e-6), render.alpha[None]])


def png_pixels(image: Tensor) -> NDArray[Any]:
    """Of colours [C, H, W] from 0 to 1, or of whole levels [H, W]."""
    return as_pixels(image) if image.dim() == 3 else image.numpy(force=True).astype("uint16")
