"""The kernel interface over an extension module: allocates results and passes memory through."""

from collections.abc import Sequence
from types import ModuleType

import torch
from torch import Tensor

from impasto.core.arrays.splats import (
    GRADIENT_WIDTH,
    ROUGH_ALPHA,
    ROUGH_LIGHT,
    SPLAT_WIDTH,
    Layers,
    LossAndGradient,
    Parameter,
    Projected,
    RasterSettings,
    Tiles,
    check_band,
)
from impasto.core.camera import Camera
from impasto.core.gaussians import (
    FORMS,
    AnyGaussians,
    Form,
    Gaussians,
    empty_gradients,
)
from impasto.core.view import Colour, View, intrinsics_values
from impasto.cpu.fields import CpuFieldKernels
from impasto.cpu.memory import array, arrays, empty, in_place
from impasto.cpu.methods import CpuMethodKernels


class CpuKernels(CpuMethodKernels, CpuFieldKernels):
    """Results repeat exactly, whatever the number of threads."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module
        self.name = f"cpu ({module.__name__.rpartition('_')[2]})"

    def project(
        self, gaussians: AnyGaussians, raster: RasterSettings, rows: Tensor | None = None
    ) -> Projected:
        most = len(gaussians.means if rows is None else rows)
        visible, splats = empty(most, dtype=torch.int64), empty(most, SPLAT_WIDTH)
        count = self._run(
            "project",
            *self._scene(gaussians, rows, raster),
            array(visible),
            array(splats),
        )
        return Projected(visible[:count], splats[:count])

    def project_backward(
        self,
        gaussians: Form,
        raster: RasterSettings,
        rows: Tensor,
        d_splats: Tensor,
        *,
        pose: bool = False,
    ) -> tuple[Form, Tensor | None]:
        gradients = empty_gradients(gaussians, len(rows), raster.sh_degree)
        d_pose = empty(3, 4) if pose else None
        self._run(
            "project_backward",
            *self._scene(gaussians, rows, raster),
            array(d_splats),
            arrays(gradients),
            array(d_pose),
        )
        return gradients, d_pose

    def bin_tiles(
        self, splats: Tensor, width: int, top: int, bottom: int, *, rough: bool = False
    ) -> Tiles:
        check_band(top, bottom)
        cutoffs = (ROUGH_ALPHA, ROUGH_LIGHT) if rough else (0, 0)
        tiles: Tiles = self._run("bin_tiles", array(splats), width, top, bottom, *cutoffs)
        return tiles

    def blend(
        self, splats: Tensor, tiles: Tiles, background: Colour, *, depth: bool = False
    ) -> Layers:
        size = (tiles.bottom - tiles.top, tiles.width)
        image = Layers(empty(3, *size), empty(*size), empty(*size) if depth else None)
        self._run("blend", array(splats), tiles, background, arrays(image))
        return image

    def blend_backward(
        self,
        splats: Tensor,
        tiles: Tiles,
        background: Colour,
        image: Layers,
        d_image: Layers,
        *,
        absgrad: bool = False,
    ) -> Tensor:
        d_splats = empty(len(splats), GRADIENT_WIDTH)
        self._run(
            "blend_backward",
            array(splats),
            tiles,
            arrays(image),  # holds all that the kernel needs of the background
            arrays(d_image),
            absgrad,
            array(d_splats),
        )
        return d_splats

    def photo_target(self, image: Tensor, view: View, background: Colour) -> Tensor:
        mask = None if view.mask is None else view.mask.view(torch.uint8)
        target, values = empty(*image.shape), view.target_values(background)
        self._run("photo_target", *arrays([image, view.pixels, mask]), values, array(target))
        return target

    def gain_gradient(self, splats: Tensor, d_splats: Tensor, camera: Camera) -> Tensor:
        sums = self._run("gain_gradient", *arrays([splats, d_splats]), intrinsics_values(camera))
        return torch.tensor(sums, dtype=torch.float32, device="cpu")

    def photometric_loss(
        self, image: Tensor, target: Tensor, ssim_weight: float
    ) -> LossAndGradient:
        gradient = empty(*image.shape)
        figures = self._run(
            "photometric_loss", array(image), array(target), ssim_weight, array(gradient)
        )
        return LossAndGradient(torch.tensor(figures, dtype=torch.float64, device="cpu"), gradient)

    def overdraw_backward_add(
        self, splats: Tensor, weight: float, largest_area: float, d_splats: Tensor
    ) -> None:
        settings = weight, largest_area
        self._run("overdraw_backward_add", array(splats), *settings, *in_place([d_splats]))

    def adam(
        self,
        parameter: Parameter,
        rows: Tensor,
        gradient: Tensor,
        rates: Tensor,
        betas: tuple[float, float],
    ) -> None:
        self._run(
            "adam",
            in_place([*parameter.flattened(), rates]),
            betas,
            array(rows),
            array(gradient.reshape(len(rows), len(rates))),
        )

    def project_backward_adam(
        self,
        parameters: Sequence[Parameter],
        raster: RasterSettings,
        rows: Tensor,
        d_splats: Tensor,
        rates: Sequence[Tensor],
        betas: tuple[float, float],
    ) -> None:
        gaussians = Gaussians._make(parameter.values for parameter in parameters)
        self._run(
            "project_backward_adam",
            *self._scene(gaussians, rows, raster),
            array(d_splats),
            [in_place([*p.flattened(), rate]) for p, rate in zip(parameters, rates, strict=True)],
            betas,
        )

    @staticmethod
    def _scene(
        gaussians: AnyGaussians, rows: Tensor | None, raster: RasterSettings
    ) -> tuple[object, ...]:
        form = FORMS.index(type(gaussians))
        return form, arrays(gaussians), array(rows), raster.values(), raster.sh_degree
