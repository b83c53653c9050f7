"""The kernel interface on a GPU. Sorts and scans are torch's; ops/interfaces has the contract.

The host waits for the GPU once a view: `project` reads back how many splats are visible and how
many tiles they touch, which are the only sizes that it cannot know beforehand.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from impasto.core.arrays.splats import (
    DEPTH,
    GRADIENT_WIDTH,
    POOLED_WIDTH,
    SPLAT_WIDTH,
    UNPOOLED,
    Layers,
    LossAndGradient,
    Parameter,
    Projected,
    RasterSettings,
    Tiles,
    check_array,
    check_band,
)
from impasto.core.camera import Camera
from impasto.core.gaussians import (
    AnyGaussians,
    Form,
    Gaussians,
    empty_gradients,
    sh_count,
)
from impasto.core.view import Colour, View, intrinsics_values
from impasto.cuda.arguments import STRUCT_FLOATS
from impasto.cuda.calling import (
    TILE_SIZE,
    Checkpoints,
    TileLists,
    Unchanged,
    aligned,
    checked,
    checked_rows,
    gaussian_arrays,
    grid_over,
    own_lists,
    visible_rows,
)
from impasto.cuda.fields import CudaFieldKernels
from impasto.cuda.launcher import Launcher
from impasto.cuda.methods import CudaMethodKernels
from impasto.cuda.tuning import Tuning

LOSS_BLOCK = (32, 16)  # as in splat/loss.cu
CHECKPOINT_FLOATS = 5 * TILE_SIZE**2  # as in splat/blend.cu
WARP = 32
LARGEST_SIDE = 1 << 16
MOST_SUMMING = 1 << 18  # threads, whose blocks all add to the same addresses
NARROW_KEYS_BELOW = 1 << 15  # tiles


@dataclass(frozen=True)
class _Counted:
    """What the last projection learned of its splats, good for as long as they are unchanged."""

    of: Unchanged
    size: tuple[int, int]
    entries: int


class CudaKernels(CudaMethodKernels, CudaFieldKernels):
    name = "cuda"

    def __init__(self, launcher: Launcher, tuning: Tuning | None = None) -> None:
        super().__init__(launcher, tuning or Tuning())
        self._counted: _Counted | None = None

    def project(
        self, gaussians: AnyGaussians, raster: RasterSettings, rows: Tensor | None = None
    ) -> Projected:
        form, means, shapes, quats, opacities, sh, length, sh_width = gaussian_arrays(
            gaussians, raster
        )
        rows = None if rows is None else checked_rows(rows)
        count, values = length if rows is None else len(rows), raster.values()
        size = raster.camera.width, raster.camera.height

        every, seen = self._empty(count, SPLAT_WIDTH), self._empty(count, dtype=torch.int32)
        totals = torch.zeros(3, dtype=torch.int64, device=self._device)
        geometry = form, means, shapes, quats, opacities, length
        self._launch_over(
            "project_geometry", count, *geometry, rows, count, values, every, seen, totals
        )
        ranks = seen.cumsum(0, dtype=torch.int32)
        visible, entries, faulty = totals.tolist()
        if faulty:
            raise ValueError("rows must be in range and strictly increasing")

        listed, splats = self._empty(visible, dtype=torch.int64), self._empty(visible, SPLAT_WIDTH)
        colours = means, sh, length, sh_width, raster.sh_degree
        candidates = rows, count, values, seen, ranks, every
        self._launch_over("pack_and_shade", count, *colours, *candidates, listed, splats)
        self._counted = _Counted(Unchanged(splats), size, entries)
        return Projected(listed, splats)

    def project_backward(
        self,
        gaussians: Form,
        raster: RasterSettings,
        rows: Tensor,
        d_splats: Tensor,
        *,
        pose: bool = False,
    ) -> tuple[Form, Tensor | None]:
        arrays = gaussian_arrays(gaussians, raster)
        gradients = empty_gradients(gaussians, len(rows), raster.sh_degree)
        d_pose = torch.zeros(3, 4, device=self._device) if pose else None
        outputs = gaussian_arrays(gradients, raster)[1:6]
        self._launch_over(
            "project_backward",
            len(rows),
            *arrays,
            *visible_rows(raster, rows, d_splats),
            *outputs,
            d_pose,
        )
        return gradients, d_pose

    def bin_tiles(
        self, splats: Tensor, width: int, top: int, bottom: int, *, rough: bool = False
    ) -> Tiles:
        check_band(top, bottom)
        _check_sides(width, bottom)
        check_array("splats", splats, len(splats), SPLAT_WIDTH)
        splats, count = aligned(splats.detach()), len(splats)
        across, down, _ = grid_over(width, bottom - top, TILE_SIZE, TILE_SIZE)
        tiles, narrow = across * down, across * down < NARROW_KEYS_BELOW

        band = width, top, bottom
        order, counts = (
            splats[:, DEPTH].sort(stable=True).indices,
            self._empty(count, dtype=torch.int64),
        )
        self._launch_over("count_tiles", count, splats, count, *band, order, counts)
        ends = counts.cumsum(0)
        entries = self._known_entries(splats, *band)
        if entries is None:
            entries = int(ends[-1]) if count else 0

        def either(keys: Tensor) -> tuple[Tensor | None, Tensor | None]:
            return (keys, None) if narrow else (None, keys)

        keys = self._empty(entries, dtype=torch.int16 if narrow else torch.int32)
        listed = self._empty(entries, dtype=torch.int32)
        given = splats, order, ends, count, *band, tiles, entries
        self._launch_over("list_tiles", count, *given, *either(keys), listed)
        keys, sources = keys.sort(stable=True)
        lists = TileLists(
            *band, count, self._empty(tiles + 1, dtype=torch.int64), torch.empty_like(listed)
        )
        outputs = entries, tiles, lists.listed, lists.starts
        self._launch_over(
            "index_tiles", max(entries, tiles + 1), *either(keys), sources, listed, *outputs
        )
        return lists

    def blend(
        self, splats: Tensor, tiles: Tiles, background: Colour, *, depth: bool = False
    ) -> Layers:
        tiles, size = own_lists(tiles), (tiles.bottom - tiles.top, tiles.width)
        image = Layers(
            self._empty(3, *size), self._empty(*size), self._empty(*size) if depth else None
        )
        segment, tiles.checkpoints = self.tuning.segment, None
        slots = -(-len(tiles.listed) // segment) if segment else 0
        saved = self._empty(slots, CHECKPOINT_FLOATS), self._empty(slots, dtype=torch.int32)
        self._over_tiles("blend", splats, tiles, segment, *saved, *background, *image)
        tiles.checkpoints = Checkpoints(Unchanged(splats), segment, *saved)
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
        if any(p is None and d is not None for p, d in zip(image, d_image, strict=True)):
            raise ValueError("a plane that has a gradient must have been blended")
        tiles = own_lists(tiles)
        layers = *_layers(image, tiles), *_layers(d_image, tiles)
        saved = tiles.checkpoints
        if saved is None or (saved.segment and not saved.of(splats)):
            self.blend(splats, tiles, background)  # other colours have been blended since
            saved = tiles.checkpoints
            assert saved is not None
        d_splats = torch.zeros(len(splats), GRADIENT_WIDTH, device=self._device)
        given = saved.segment, saved.states, saved.owners, tiles.count, *layers, absgrad, d_splats
        self._over_tiles("blend_backward", splats, tiles, *given, more_blocks=len(saved.owners))
        return d_splats

    def photo_target(self, image: Tensor, view: View, background: Colour) -> Tensor:
        size, pixels, mask = (view.camera.height, view.camera.width), view.pixels, view.mask
        image, count = checked("image", image, 3, *size), size[0] * size[1]
        pixels = checked("pixels", pixels, 3 + view.has_alpha, *size, dtype=torch.uint8)
        if mask is not None:
            mask = checked("mask", mask, *size, dtype=torch.bool).view(torch.uint8)
        planes, target = (
            (pixels, pixels[3] if view.has_alpha else None, mask),
            self._empty(3, *size),
        )
        values = view.target_values(background)
        self._launch_over("photo_target", count, image, *planes, count, values, target)
        return target

    def gain_gradient(self, splats: Tensor, d_splats: Tensor, camera: Camera) -> Tensor:
        count, sums = len(splats), torch.zeros(4, device=self._device)
        splats = checked("splats", splats, count, SPLAT_WIDTH)
        d_splats = checked("d_splats", d_splats, count, GRADIENT_WIDTH)
        given = splats, d_splats, count, intrinsics_values(camera)
        self._launch_over("gain_gradient", min(count, MOST_SUMMING), *given, sums)
        return sums

    def photometric_loss(
        self, image: Tensor, target: Tensor, ssim_weight: float
    ) -> LossAndGradient:
        planes, height, width = image.shape
        _check_sides(width, height)
        check_array("target", target, *image.shape)
        slopes, gradient = self._empty(3, *image.shape), self._empty(*image.shape)
        grid = grid_over(width, height, *LOSS_BLOCK, planes)
        parts, figures = self._empty(*grid, 2), self._empty(2, dtype=torch.float64)
        shared = image.contiguous(), target.contiguous(), height, width, image.numel(), ssim_weight
        self._launch("compare_windows", grid, *shared, slopes, parts)
        self._launch("spread_slopes", grid, *shared, slopes, parts, gradient, figures)
        return LossAndGradient(figures, gradient)

    def overdraw_backward_add(
        self, splats: Tensor, weight: float, largest_area: float, d_splats: Tensor
    ) -> None:
        count = len(splats)
        check_array("d_splats", d_splats, count, GRADIENT_WIDTH)
        given = checked("splats", splats, count, SPLAT_WIDTH), count, weight, largest_area
        self._launch_over("overdraw_backward_add", count, *given, d_splats)

    def adam(
        self,
        parameter: Parameter,
        rows: Tensor,
        gradient: Tensor,
        rates: Tensor,
        betas: tuple[float, float],
    ) -> None:
        length, stride = _moments_match(parameter)
        count, width = len(rows), len(rates)
        if width > stride:
            raise ValueError("there are more rates than columns")
        update = checked_rows(rows), count, gradient.reshape(count, width).contiguous(), width
        if parameter.is_pooled and width < UNPOOLED:
            raise ValueError("pooled moments need three rates at least")
        kernel, threads = ("adam_pooled", WARP) if parameter.is_pooled else ("adam", width)
        self._launch_over(
            kernel, count * threads, *parameter, length, stride, *update, _rates([rates]), betas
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
        *_, length, sh_width = gaussian_arrays(
            Gaussians._make(p.values for p in parameters), raster
        )
        if [len(rate) for rate in rates] != [3, 3, 4, 1, 3 * sh_count(raster.sh_degree)]:
            raise ValueError("the parameters and their rates do not match the Gaussians")
        for parameter in parameters:
            _moments_match(parameter)
        arrays = *(array for parameter in parameters for array in parameter), length, sh_width
        self._launch_over(
            "project_backward_adam",
            len(rows),
            *arrays,
            *visible_rows(raster, rows, d_splats),
            _rates(rates),
            betas,
            parameters[-1].is_pooled,
        )

    def _known_entries(self, splats: Tensor, width: int, top: int, bottom: int) -> int | None:
        known = self._counted
        if known is None or top or known.size != (width, bottom) or not known.of(splats):
            return None
        return known.entries


def _check_sides(*sides: int) -> None:
    if not all(0 < side <= LARGEST_SIDE for side in sides):
        raise ValueError(f"an image's sides must be from 1 to {LARGEST_SIDE} pixels")


def _layers(layers: Layers, tiles: Tiles) -> list[Tensor | None]:
    size = (tiles.bottom - tiles.top, tiles.width)
    for name, plane in zip(layers._fields, layers, strict=True):
        if plane is not None:
            check_array(name, plane, *((3, *size) if name == "colour" else size))
    return [None if plane is None else plane.contiguous() for plane in layers]


def _moments_match(parameter: Parameter) -> tuple[int, int]:
    """Returns the number of rows, and of floats in each."""
    row = (POOLED_WIDTH,) if parameter.is_pooled else parameter.values.shape[1:]
    for moment in (parameter.first, parameter.second):
        check_array("a moment", moment, len(parameter.values), *row)
    return len(parameter.values), parameter.values.shape[1:].numel()


def _rates(rates: Sequence[Tensor]) -> list[float]:
    columns: list[float] = [rate for part in rates for rate in part.tolist()]
    return columns + [0.0] * (STRUCT_FLOATS["Rates"] - len(columns))
