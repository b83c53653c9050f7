"""The kernel interface over gsplat's rasteriser: the way out if our own CUDA kernels fail.

So it uses none of them: the loss and Adam are the reference's plain torch. Each backward pass runs
its forward pass again under autograd. gsplat caps α at 0.999 where we cap it at 0.99.
"""

import importlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock
from torch import Tensor

from impasto.core.arrays.splats import (
    ABSGRAD,
    CENTRE,
    COLOUR,
    DEPTH,
    GRADIENT_WIDTH,
    OPACITY,
    SPLAT_WIDTH,
    WHITENING,
    Layers,
    RasterSettings,
    Tiles,
    check_band,
)
from impasto.core.errors import ImpastoError
from impasto.core.gaussians import AnyGaussians, FactoredGaussians, Gaussians
from impasto.core.view import Colour
from impasto.ops.reference import ReferenceKernels, ReferenceTiles
from impasto.ops.reference.blending import depth_order
from impasto.ops.reference.methods import unpacked
from impasto.ops.reference.projection import reach_of

TILE_SIZE = 16
VERSIONS = ">=1.5.3,<1.6"  # as in pyproject.toml; 1.6 changes the arguments of its functions
_INSTALL = f"`pip install 'gsplat{VERSIONS}' packaging`"
_SWEEPS = 5  # of Jacobi's rotations


@dataclass(frozen=True)
class Intersections(ReferenceTiles):
    offsets: Tensor
    flatten_ids: Tensor


def load_gsplat() -> Any:
    """The module, once its CUDA extension is loaded, which may mean minutes of compiling."""
    try:
        from packaging.specifiers import SpecifierSet

        gsplat = importlib.import_module("gsplat")
        if not SpecifierSet(VERSIONS).contains(gsplat.__version__, prereleases=True):
            raise ImpastoError(
                f"--backend gsplat cannot use gsplat {gsplat.__version__}. Install one that it "
                f"can: {_INSTALL}."
            )
        with _sole_builder():
            if importlib.import_module("gsplat.cuda._backend")._C is None:
                raise ImportError("it has no compiled kernels, and found no CUDA toolkit")
    except (ImportError, OSError, RuntimeError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise ImpastoError(
            f"--backend gsplat needs gsplat, which does not load ({cause}). Install it with "
            f"{_INSTALL}; it also needs a CUDA toolkit or a prebuilt wheel."
        ) from error
    return gsplat


@contextmanager
def _sole_builder() -> Iterator[None]:
    """gsplat deletes torch's lock, and an unfinished build, even if another process is making it.

    So this lock is beside its folder, and is shared by as many machines as that is.
    """
    from torch.utils.cpp_extension import get_default_build_root  # slow to import

    root = Path(os.environ.get("TORCH_EXTENSIONS_DIR") or get_default_build_root())
    with ExitStack() as stack:
        with suppress(OSError):  # a prebuilt wheel loads where nothing can be written
            stack.enter_context(FileLock(root / "impasto-gsplat.lock", fallback_to_soft=False))
        yield


class GsplatKernels(ReferenceKernels):
    name = "gsplat"

    def __init__(self) -> None:
        self._gsplat = load_gsplat()

    def _splats_of(self, gaussians: AnyGaussians, raster: RasterSettings, pose: Tensor) -> Tensor:
        if len(gaussians.means) == 0:
            return super()._splats_of(gaussians, raster, pose)
        camera, means, opacities = raster.camera, gaussians.means, gaussians[-2]
        shape: dict[str, Tensor | None]
        if isinstance(gaussians, FactoredGaussians):
            covariances = (gaussians.factors @ gaussians.factors.mT).flatten(1)
            shape = {"covars": covariances[:, [0, 1, 2, 4, 5, 8]], "quats": None, "scales": None}
        elif isinstance(gaussians, Gaussians):
            shape = {"covars": None, "quats": gaussians.quats, "scales": gaussians.log_scales.exp()}
            opacities = opacities.sigmoid()
        else:
            shape = {"covars": None, "quats": gaussians.quats, "scales": gaussians.scales}
        intrinsics = [[camera.fx, 0, camera.cx], [0, camera.fy, camera.cy], [0, 0, 1]]
        radii, centres, depths, conics, fades = self._gsplat.fully_fused_projection(
            means,
            **shape,
            viewmats=torch.cat([pose, torch.eye(4).to(pose)[3:]])[None],
            Ks=torch.tensor([intrinsics]).to(pose),
            width=camera.width,
            height=camera.height,
            eps2d=raster.blur,
            near_plane=raster.near,
            calc_compensations=raster.antialiased,
        )
        offsets = means + pose[:, 3] @ pose[:, :3]
        colours = self._gsplat.spherical_harmonics(raster.sh_degree, offsets, gaussians.sh)
        opacities = opacities * (fades[0] if raster.antialiased else 1)
        a, b, c = conics[0].unbind(1)
        shapes = torch.stack([a.sqrt(), b / a.sqrt(), (c - b * b / a).sqrt(), opacities], dim=1)
        splats = torch.cat([centres[0], shapes, (colours + 0.5).clamp(min=0), depths.T], dim=1)
        # gsplat leaves the results of the Gaussians that it culls uninitialised.
        return torch.where((radii[0] > 0).all(dim=1, keepdim=True), splats, 0)

    @torch.no_grad()
    def bin_tiles(
        self, splats: Tensor, width: int, top: int, bottom: int, *, rough: bool = False
    ) -> Tiles:
        check_band(top, bottom)
        rows = depth_order(splats)
        sound, across, down = splats[rows], -(-width // TILE_SIZE), -((top - bottom) // TILE_SIZE)
        radii = reach_of(sound).nan_to_num(0).clamp(max=1e9).ceil().int()
        _, keys, flatten_ids = self._gsplat.isect_tiles(
            _centres(sound, top), radii[None], sound[None, :, DEPTH], TILE_SIZE, across, down
        )
        offsets = self._gsplat.isect_offset_encode(keys, 1, across, down)
        return Intersections(width, top, bottom, rows, offsets, flatten_ids)

    @torch.no_grad()
    def blend(
        self, splats: Tensor, tiles: Tiles, background: Colour, *, depth: bool = False
    ) -> Layers:
        return self._blend(splats, tiles, background, depth, absgrad=False)[0]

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
        assert isinstance(tiles, Intersections)
        leaf = splats.detach().requires_grad_()
        with torch.enable_grad():
            planes, centres = self._blend(
                leaf, tiles, background, d_image.depth is not None, absgrad
            )
        pairs = [
            (p, d) for p, d in zip(planes, d_image, strict=True) if p is not None and d is not None
        ]
        d_splats = splats.new_zeros(len(splats), GRADIENT_WIDTH)
        d_splats[:, :SPLAT_WIDTH] = torch.autograd.grad(
            [p for p, _ in pairs], leaf, [d for _, d in pairs]
        )[0]
        if absgrad:
            d_splats[tiles.rows, ABSGRAD] = centres.absgrad[0]
        return d_splats

    def median_splats(self, splats: Tensor, tiles: Tiles) -> Tensor:
        raise ImpastoError("gsplat has no kernel for median depth. Leave out --backend gsplat.")

    def least_eigenpairs(self, matrices: Tensor) -> Tensor:
        """By Jacobi's rotations. On a GPU, `eigh` fails above some 32,000 matrices."""
        a = unpacked(matrices)
        axes = torch.eye(3, dtype=a.dtype, device=a.device).repeat(len(a), 1, 1)
        for p, q in [(0, 1), (0, 2), (1, 2)] * _SWEEPS:
            angles = (2 * a[:, p, q] / (a[:, q, q] - a[:, p, p])).atan().nan_to_num(0)[:, None] / 2
            cos, sin = angles.cos(), angles.sin()
            for rows in (a, a.mT, axes):
                first, second = rows[:, p], rows[:, q]
                rows[:, p], rows[:, q] = cos * first - sin * second, sin * first + cos * second
        values, least = a.diagonal(dim1=1, dim2=2).min(dim=1, keepdim=True)
        return torch.cat([values, axes.take_along_dim(least[..., None], dim=1)[:, 0]], dim=1)

    def _blend(
        self, splats: Tensor, tiles: Tiles, background: Colour, depth: bool, absgrad: bool
    ) -> tuple[Layers, Any]:
        """Also returns the centres, on which gsplat's backward pass leaves `absgrad`."""
        assert isinstance(tiles, Intersections)
        sound = splats[tiles.rows]
        ux, uy, vy = sound[:, WHITENING].unbind(1)
        channels, centres = 4 if depth else 3, _centres(sound, tiles.top).contiguous()
        image, alpha = self._gsplat.rasterize_to_pixels(
            centres,
            torch.stack([ux * ux, ux * uy, uy * uy + vy * vy], dim=1)[None],
            sound[None, :, COLOUR.start : COLOUR.start + channels],
            sound[None, :, OPACITY],
            tiles.width,
            tiles.bottom - tiles.top,
            TILE_SIZE,
            tiles.offsets,
            tiles.flatten_ids,
            backgrounds=torch.tensor([[*background, 0.0][:channels]]).to(splats),
            absgrad=absgrad,
        )
        planes = image[0].permute(2, 0, 1).contiguous()
        return Layers(planes[:3], alpha[0, ..., 0], planes[3] if depth else None), centres


def _centres(splats: Tensor, top: int) -> Tensor:
    """[1, V, 2], in the band's own pixels."""
    return (splats[:, CENTRE] - torch.tensor([0, top]).to(splats))[None]
