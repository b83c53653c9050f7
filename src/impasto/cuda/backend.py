"""The kernel interface on a GPU. Sorts and scans are torch's; ops/kernels.py has the contract.

The host waits for the GPU once a view: `project` reads back how many splats are visible and how
many tiles they touch, which are the only sizes that it cannot know beforehand.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from impasto.core.gaussians import (
    AnyGaussians,
    Form,
    Gaussians,
    empty_gradients,
    sh_count,
)
from impasto.core.splats import (
    DEPTH,
    GRADIENT_WIDTH,
    SPLAT_WIDTH,
    Lens,
    Loss,
    Parameter,
    Planes,
    Projected,
    Tiles,
    check_array,
    check_band,
)
from impasto.core.view import Colour
from impasto.cuda.arguments import STRUCT_FLOATS
from impasto.cuda.calling import (
    TILE_SIZE,
    TileLists,
    checked_rows,
    gaussian_arrays,
    grid_over,
    visible_rows,
)
from impasto.cuda.fields import CudaFieldKernels
from impasto.cuda.launcher import Launcher
from impasto.cuda.methods import CudaMethodKernels
from impasto.cuda.tuning import Tuning

LOSS_BLOCK = (32, 16)  # as in loss.cu
LARGEST_SIDE = 1 << 16
NARROW_KEYS_BELOW = 1 << 15  # tiles


@dataclass(frozen=True)
class _Counted:
    """What the last projection learned of its splats, good for as long as they are unchanged."""

    splats: Tensor
    version: int
    size: tuple[int, int]
    entries: int


class CudaKernels(CudaMethodKernels, CudaFieldKernels):
    name = "cuda"

    def __init__(self, launcher: Launcher, tuning: Tuning | None = None) -> None:
        super().__init__(launcher, tuning or Tuning())
        self._counted: _Counted | None = None

    def project(self, gaussians: AnyGaussians, lens: Lens, rows: Tensor | None = None) -> Projected:
        form, means, shapes, quats, opacities, sh, length, sh_width = gaussian_arrays(
            gaussians, lens
        )
        rows = None if rows is None else checked_rows(rows)
        count, values = length if rows is None else len(rows), lens.values()
        size = lens.camera.width, lens.camera.height

        every, seen = self._empty(count, SPLAT_WIDTH), self._empty(count, dtype=torch.int32)
        faults = torch.zeros(1, dtype=torch.int32, device=self._device)
        geometry = form, means, shapes, quats, opacities, length
        self._launch_over(
            "project_geometry", count, *geometry, rows, count, values, every, seen, faults
        )
        ranks, tiles = seen.cumsum(0), self._count_tiles(every, size[0], 0, size[1])
        visible, entries, faulty = torch.stack([seen.sum(), tiles.sum(), faults.sum()]).tolist()
        if faulty:
            raise ValueError("rows must be in range and strictly increasing")

        listed, splats = self._empty(visible, dtype=torch.int64), self._empty(visible, SPLAT_WIDTH)
        self._launch_over("pack_visible", count, rows, count, seen, ranks, every, listed, splats)
        colours = means, sh, length, sh_width, lens.sh_degree
        self._launch_over("shade", visible, *colours, listed, visible, values, splats)
        if not splats.is_inference():  # those keep no version
            self._counted = _Counted(splats.detach(), splats._version, size, entries)
        return Projected(listed, splats)

    def project_backward(
        self, gaussians: Form, lens: Lens, rows: Tensor, d_splats: Tensor, *, pose: bool = False
    ) -> tuple[Form, Tensor | None]:
        arrays = gaussian_arrays(gaussians, lens)
        gradients = empty_gradients(gaussians, len(rows), lens.sh_degree)
        d_pose = torch.zeros(3, 4, device=self._device) if pose else None
        outputs = gaussian_arrays(gradients, lens)[1:6]
        self._launch_over(
            "project_backward",
            len(rows),
            *arrays,
            *visible_rows(lens, rows, d_splats),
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
        splats, count = splats.detach().contiguous(), len(splats)
        across, down, _ = grid_over(width, bottom - top, TILE_SIZE, TILE_SIZE)
        tiles, narrow = across * down, across * down < NARROW_KEYS_BELOW

        order = splats[:, DEPTH].sort(stable=True).indices
        counts = self._count_tiles(splats, width, top, bottom)
        ends = counts.index_select(0, order).cumsum(0)
        entries = self._known_entries(splats, width, top, bottom)
        entries = int(counts.sum()) if entries is None else entries
        kind = torch.int16 if narrow else torch.int32
        keys = torch.full((entries,), tiles, dtype=kind, device=self._device)
        listed = self._empty(entries, dtype=torch.int32)
        both_keys = (keys, None) if narrow else (None, keys)
        band = width, top, bottom
        self._launch_over(
            "list_tiles", count, splats, order, ends, count, *band, entries, *both_keys, listed
        )

        keys, by_tile = keys.sort(stable=True)
        starts = torch.searchsorted(keys, torch.arange(tiles + 1, dtype=kind, device=self._device))
        return TileLists(*band, count, starts, listed.index_select(0, by_tile))

    def blend(
        self, splats: Tensor, tiles: Tiles, background: Colour, *, depth: bool = False
    ) -> Planes:
        size = (tiles.bottom - tiles.top, tiles.width)
        image = Planes(
            self._empty(3, *size), self._empty(*size), self._empty(*size) if depth else None
        )
        self._over_tiles("blend", splats, tiles, *background, *image)
        return image

    def blend_backward(
        self,
        splats: Tensor,
        tiles: Tiles,
        background: Colour,
        image: Planes,
        d_image: Planes,
        *,
        absgrad: bool = False,
    ) -> Tensor:
        if any(p is None and d is not None for p, d in zip(image, d_image, strict=True)):
            raise ValueError("a plane that has a gradient must have been blended")
        d_splats = torch.zeros(len(splats), GRADIENT_WIDTH, device=self._device)
        planes = *_planes(image, tiles), *_planes(d_image, tiles)
        self._over_tiles("blend_backward", splats, tiles, *planes, absgrad, d_splats)
        return d_splats

    def photometric_loss(self, image: Tensor, target: Tensor, ssim_weight: float) -> Loss:
        planes, height, width = image.shape
        _check_sides(width, height)
        check_array("target", target, *image.shape)
        slopes, gradient = self._empty(3, *image.shape), self._empty(*image.shape)
        figures = torch.zeros(2, dtype=torch.float64, device=self._device)
        grid = grid_over(width, height, *LOSS_BLOCK, planes)
        shared = image.contiguous(), target.contiguous(), height, width, image.numel(), ssim_weight
        self._launch("compare_windows", grid, *shared, slopes, figures)
        self._launch("spread_slopes", grid, *shared, slopes, gradient)
        return Loss(figures, gradient)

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
        self._launch_over(
            "adam", count * width, *parameter, length, stride, *update, _rates([rates]), betas
        )

    def project_backward_adam(
        self,
        parameters: Sequence[Parameter],
        lens: Lens,
        rows: Tensor,
        d_splats: Tensor,
        rates: Sequence[Tensor],
        betas: tuple[float, float],
    ) -> None:
        *_, length, sh_width = gaussian_arrays(Gaussians._make(p.values for p in parameters), lens)
        if [len(rate) for rate in rates] != [3, 3, 4, 1, 3 * sh_count(lens.sh_degree)]:
            raise ValueError("the parameters and their rates do not match the Gaussians")
        for parameter in parameters:
            _moments_match(parameter)
        arrays = *(array for parameter in parameters for array in parameter), length, sh_width
        self._launch_over(
            "project_backward_adam",
            len(rows),
            *arrays,
            *visible_rows(lens, rows, d_splats),
            _rates(rates),
            betas,
        )

    def _count_tiles(self, splats: Tensor, width: int, top: int, bottom: int) -> Tensor:
        count, counts = len(splats), self._empty(len(splats), dtype=torch.int32)
        self._launch_over("count_tiles", count, splats, count, width, top, bottom, counts)
        return counts

    def _known_entries(self, splats: Tensor, width: int, top: int, bottom: int) -> int | None:
        known = self._counted
        if known is None or top or known.size != (width, bottom):
            return None
        same = known.splats.data_ptr() == splats.data_ptr() and len(known.splats) == len(splats)
        return known.entries if same and known.splats._version == known.version else None


def _check_sides(*sides: int) -> None:
    if not all(0 < side <= LARGEST_SIDE for side in sides):
        raise ValueError(f"an image's sides must be from 1 to {LARGEST_SIDE} pixels")


def _planes(planes: Planes, tiles: Tiles) -> list[Tensor | None]:
    size = (tiles.bottom - tiles.top, tiles.width)
    for name, plane in zip(planes._fields, planes, strict=True):
        if plane is not None:
            check_array(name, plane, *((3, *size) if name == "colour" else size))
    return [None if plane is None else plane.contiguous() for plane in planes]


def _moments_match(parameter: Parameter) -> tuple[int, int]:
    """Returns the number of rows, and of floats in each."""
    for moment in (parameter.first, parameter.second):
        check_array("a moment", moment, *parameter.values.shape)
    return len(parameter.values), parameter.values.shape[1:].numel()


def _rates(rates: Sequence[Tensor]) -> list[float]:
    columns: list[float] = [rate for part in rates for rate in part.tolist()]
    return columns + [0.0] * (STRUCT_FLOATS["Rates"] - len(columns))
