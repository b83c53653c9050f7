"""Chains project, bin and blend, for all training, viewing and export."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor

from impasto.core.arrays.splats import (
    BLUR,
    COLOUR,
    DEPTH,
    Layers,
    Projected,
    RasterSettings,
    mean_depth,
)
from impasto.core.camera import Camera
from impasto.core.distributed.group import SINGLE_PROCESS, Group
from impasto.core.gaussians import AnyGaussians, sh_degree_of
from impasto.core.protocols import (
    MEDIAN_DEPTH,
    NORMAL,
    PLANE_DEPTH,
    SH_DEGREE,
    VELOCITY,
    Render,
    RenderOptions,
)
from impasto.core.view import BLACK, Colour
from impasto.ops.interfaces import Kernels
from impasto.splat.render.balancing import LoadBalancer, band_of
from impasto.splat.render.bands import Band
from impasto.splat.render.planes import PlaneBand, plane_depth, unit_normals
from impasto.splat.render.whole_views import WholeViewBand


@dataclass(frozen=True)
class Frame:
    """One view, projected and binned. It is blended when its layers are first read."""

    camera: Camera
    rows: Tensor  # [V], this rank's visible Gaussians
    splats: Tensor  # [V, 10], as in core/arrays/splats.py
    band: Band  # this rank's rows of pixels, with every rank's splats that touch them
    background: Colour = BLACK
    with_depth: bool = False

    @cached_property
    def layers(self) -> Layers:
        return self.band.blend(self.background, depth=self.with_depth)

    def backward(self, d_layers: Layers, *, absgrad: bool = False) -> Tensor:
        """The gradient [V, 12] of `splats`."""
        return self.band.returned(self.band_backward(d_layers, absgrad=absgrad))

    def band_backward(self, d_layers: Layers, *, absgrad: bool = False) -> Tensor:
        """The gradient of the band's splats."""
        return self.band.backward(self.background, self.layers, d_layers, absgrad=absgrad)

    def expected_depth(self) -> Tensor:
        """[H, W], of the whole image."""
        _, alpha, depth = self.layers
        assert alpha is not None and depth is not None
        return self.band.whole(mean_depth(depth, alpha))

    def render(self, features: Mapping[str, Tensor] | None = None, *, sky: bool = False) -> Render:
        """The whole image. Each of `features` [V, 3] is then blended in place of the colours.

        With `sky`, depth is the harmonic mean, or a little light from there would drag it back.
        """
        if sky:
            self.band.splats[:, DEPTH].reciprocal_()
        band, (colour, alpha, _), blended = self.band, self.layers, {}
        assert alpha is not None
        for name, values in (features or {}).items():
            band.splats[:, COLOUR] = band.routed(values)
            blended[name] = band.whole(band.blend(BLACK).colour)
        depth = self.expected_depth()
        if sky:
            depth = torch.where(depth > 0, 1 / depth, 0)
        return Render(band.whole(colour), band.whole(alpha), depth, blended)


@dataclass(frozen=True)
class Renderer:
    kernels: Kernels
    near: float
    antialiased: bool = False
    group: Group = SINGLE_PROCESS  # whose ranks each draw their own Gaussians, all together
    sky: bool = False  # whether the scene has a distant shell

    def settings(self, camera: Camera, sh_degree: int, stride: int = 1) -> RasterSettings:
        """Strided pixels are as sharp as the whole image's, so they keep its blur."""
        return RasterSettings(camera, self.near, sh_degree, self.antialiased, BLUR / stride**2)

    def settings_for(
        self, gaussians: AnyGaussians, camera: Camera, options: RenderOptions | None = None
    ) -> RasterSettings:
        most, controls = sh_degree_of(gaussians), {} if options is None else options.controls
        return self.settings(camera, min(most, int(controls.get(SH_DEGREE, most))))

    def frame(
        self,
        gaussians: AnyGaussians,
        raster: RasterSettings,
        background: Colour = BLACK,
        *,
        candidates: Tensor | None = None,
        depth: bool = False,
    ) -> Frame:
        """Only `candidates` are projected, if given."""
        projected = self.kernels.project(gaussians, raster, candidates)
        return self.frame_of(projected, raster.camera, background, depth=depth)

    def frame_of(
        self,
        projected: Projected,
        camera: Camera,
        background: Colour = BLACK,
        *,
        depth: bool = False,
    ) -> Frame:
        band = band_of(self.kernels, self.group, projected.splats, camera)
        return Frame(camera, *projected, band, background, depth)

    def start_training_frame(
        self,
        photo: int,
        projected: Projected,
        camera: Camera,
        background: Colour,
        *,
        depth: bool,
        rough: bool,
        owner: int | None,
    ) -> Callable[[], Frame]:
        """The rank `owner` blends all of it, and the splats travel there until the frame is called
        for. With no owner, ranks learn to share each `photo` evenly."""
        if owner is None:
            band = self._balancer.band(photo, projected.splats, camera, rough=rough)
            return partial(Frame, camera, *projected, band, background, depth)
        whole = WholeViewBand(self.kernels, self.group, projected.splats, camera, owner)
        return lambda: Frame(camera, *projected, whole.received(rough=rough), background, depth)

    def render(
        self,
        gaussians: AnyGaussians,
        camera: Camera,
        options: RenderOptions,
        candidates: Tensor | None = None,
        velocities: Tensor | None = None,
        velocity_scale: float = 1.0,
    ) -> Render:
        raster = self.settings_for(gaussians, camera, options)
        frame = self.frame(gaussians, raster, options.background, candidates=candidates, depth=True)
        surface, features = self._surface(gaussians, raster, frame, options.layers), {}
        if velocities is not None and VELOCITY in options.layers:
            turn = torch.from_numpy(velocity_scale * camera.rotation).to(velocities)
            features[VELOCITY] = velocities[frame.rows] @ turn.T
        render = frame.render(features, sky=self.sky)
        return replace(render, layers={**render.layers, **surface})

    def planes(self, gaussians: AnyGaussians, raster: RasterSettings, frame: Frame) -> PlaneBand:
        return PlaneBand(frame.band, self.kernels.project_planes(gaussians, raster, frame.rows))

    def _surface(
        self, gaussians: AnyGaussians, raster: RasterSettings, frame: Frame, wanted: Sequence[str]
    ) -> dict[str, Tensor]:
        if not {NORMAL, PLANE_DEPTH, MEDIAN_DEPTH}.intersection(wanted):
            return {}
        planes, layers = self.planes(gaussians, raster, frame), {}
        if NORMAL in wanted or PLANE_DEPTH in wanted:
            blended = frame.band.whole(planes.blended())
            layers = {
                NORMAL: unit_normals(blended),
                PLANE_DEPTH: plane_depth(blended, frame.camera),
            }
        if MEDIAN_DEPTH in wanted and self.kernels.name != "gsplat":  # which has no such kernel
            layers[MEDIAN_DEPTH] = planes.median_depth(frame.camera)
        return layers

    @cached_property
    def _balancer(self) -> LoadBalancer:
        return LoadBalancer(self.kernels, self.group)
