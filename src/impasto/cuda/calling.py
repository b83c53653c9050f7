"""Checks the shapes of what kernels are given, and puts it in the order of their parameters."""

from dataclasses import dataclass

import torch
from torch import Tensor

from impasto.core.arrays.splats import (
    GRADIENT_WIDTH,
    SPLAT_WIDTH,
    RasterSettings,
    Tiles,
    check_array,
)
from impasto.core.gaussians import FORMS, MAX_SH_DEGREE, AnyGaussians, FactoredGaussians, sh_count
from impasto.cuda.launcher import Grid, Launcher
from impasto.cuda.tuning import Tuning

TILE_SIZE = 16  # as in splat/tiles.h

_SHAPES = {"means": (3,), "log_scales": (3,), "scales": (3,), "quats": (4,), "factors": (3, 3)}


class Unchanged:
    """Tells whether later splats are these very ones, with nothing written to them since."""

    def __init__(self, splats: Tensor) -> None:
        self._splats = splats.detach()  # which keeps others from their address
        self._version = None if splats.is_inference() else splats._version  # those keep none

    def __call__(self, splats: Tensor) -> bool:
        known = self._splats
        same = known.data_ptr() == splats.data_ptr() and known.shape == splats.shape
        return same and self._version is not None and known._version == self._version


@dataclass(frozen=True)
class Checkpoints:
    """What `blend` leaves for its backward pass, as splat/blend.cu lays it out."""

    of: Unchanged
    segment: int
    states: Tensor
    owners: Tensor


@dataclass
class TileLists:
    width: int
    top: int
    bottom: int
    splat_count: int
    starts: Tensor  # int64, of each tile's entries, and their end
    listed: Tensor  # int32, the splat of each entry
    checkpoints: Checkpoints | None = None  # of the last `blend`

    @property
    def count(self) -> int:
        return len(self.starts) - 1


def own_lists(tiles: Tiles) -> TileLists:
    if not isinstance(tiles, TileLists):
        raise TypeError("these tiles are another backend's")
    return tiles


class CudaCaller:
    def __init__(self, launcher: Launcher, tuning: Tuning) -> None:
        self.tuning = tuning
        self._launch, self._launch_over = launcher.launch, launcher.launch_over
        self._device = launcher.device

    def _empty(self, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
        return torch.empty(shape, dtype=dtype, device=self._device)

    def _over_tiles(
        self, kernel: str, splats: Tensor, tiles: Tiles, *arguments: object, more_blocks: int = 0
    ) -> None:
        tiles = own_lists(tiles)
        check_array("splats", splats, tiles.splat_count, SPLAT_WIDTH)
        lists = tiles.starts, tiles.listed, tiles.width, tiles.top, tiles.bottom
        grid = tiles.count + more_blocks, 1, 1
        self._launch(kernel, grid, aligned(splats), *lists, *arguments)


def grid_over(width: int, height: int, across: int, down: int, planes: int = 1) -> Grid:
    return -(-width // across), -(-height // down), planes


def gaussian_arrays(
    gaussians: AnyGaussians, raster: RasterSettings
) -> tuple[int, Tensor, Tensor, Tensor | None, Tensor, Tensor, int, int]:
    """The fields of `struct GaussianArrays`."""
    length, coefficients = len(gaussians.means), gaussians.sh.shape[1]
    shapes = {**_SHAPES, "sh": (coefficients, 3)}
    for name, array in zip(gaussians._fields, gaussians, strict=True):
        check_array(name, array, length, *shapes.get(name, ()))
    if not 0 <= raster.sh_degree <= MAX_SH_DEGREE or sh_count(raster.sh_degree) > coefficients:
        raise ValueError("sh has too few coefficients for this degree")
    means, sizes, *_, opacities, sh = (array.contiguous() for array in gaussians)
    quats = None if isinstance(gaussians, FactoredGaussians) else gaussians.quats.contiguous()
    return (
        FORMS.index(type(gaussians)),
        means,
        sizes,
        quats,
        opacities,
        sh,
        length,
        3 * coefficients,
    )


def checked(name: str, array: Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    check_array(name, array, *shape, dtype=dtype)
    return array.contiguous()


def aligned(splats: Tensor) -> Tensor:
    """For `load_splat` in splat/tiles.h. Only part of a flat buffer starts at an odd float."""
    splats = splats.contiguous()
    return splats.clone() if splats.storage_offset() % 2 else splats


def checked_rows(rows: Tensor) -> Tensor:
    return checked("rows", rows, len(rows), dtype=torch.int64)


def visible_rows(
    raster: RasterSettings, rows: Tensor, d_splats: Tensor, width: int = GRADIENT_WIDTH
) -> tuple[object, ...]:
    check_array("d_splats", d_splats, len(rows), width)
    return raster.sh_degree, checked_rows(rows), len(rows), raster.values(), d_splats.contiguous()
