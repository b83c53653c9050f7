"""The public differentiable rasteriser."""

from typing import Literal, NamedTuple, get_args

import torch
from torch import Tensor

from impasto.core.arrays.splats import COLOUR, RasterSettings, check_array, mean_depth
from impasto.core.camera import Camera
from impasto.core.gaussians import MAX_SH_DEGREE, ActivatedGaussians, sh_count
from impasto.ops import autograd
from impasto.ops.backend import kernels_for
from impasto.ops.interfaces import SplatKernels

RenderMode = Literal["RGB", "D", "ED", "RGB+D", "RGB+ED"]
RasterizeMode = Literal["classic", "antialiased"]


class Visible(NamedTuple):
    """What one camera saw, for density control."""

    rows: Tensor  # [V] which Gaussians
    splats: Tensor  # [V, 10], as in core/arrays/splats.py; `.grad` is kept after backward
    absgrad: Tensor | None  # [V, 2], filled in by backward


def rasterize(
    means: Tensor,
    quats: Tensor,
    scales: Tensor,
    opacities: Tensor,
    colors: Tensor,
    viewmats: Tensor,
    Ks: Tensor,
    width: int,
    height: int,
    *,
    near_plane: float = 0.01,
    sh_degree: int | None = None,
    backgrounds: Tensor | None = None,
    render_mode: RenderMode = "RGB",
    rasterize_mode: RasterizeMode = "classic",
    absgrad: bool = False,
) -> tuple[Tensor, Tensor, list[Visible]]:
    """Render N Gaussians from C cameras. Every float32 argument but `Ks` can take a gradient.

    Args:
        means: [N, 3].
        quats: [N, 4] as (w, x, y, z), of any length but zero.
        scales: [N, 3] standard deviations, not their logarithms.
        opacities: [N] in [0, 1].
        colors: [N, D] values to blend, or with `sh_degree`, [N, K, 3] SH coefficients.
        viewmats: [C, 4, 4] camera from world; x right, y down, z forward.
        Ks: [C, 3, 3] intrinsics.
        backgrounds: [C, D]; black if absent.
        render_mode: "D" is depth weighted by opacity, and "ED" is that divided by alpha.
        rasterize_mode: "antialiased" fades splats to make up for the 0.3 px² blur.
        absgrad: whether backward also sums the absolute gradients of each splat's centre.

    Returns:
        Images [C, H, W, channels] with any depth last, alphas [C, H, W, 1], and what each camera
        saw.
    """
    count, cameras = len(means), len(viewmats)
    _check_choice("render_mode", render_mode, get_args(RenderMode))
    _check_choice("rasterize_mode", rasterize_mode, get_args(RasterizeMode))
    _check_choice("sh_degree", sh_degree, (None, *range(MAX_SH_DEGREE + 1)))
    check_array("means", means, count, 3)
    check_array("quats", quats, count, 4)
    check_array("scales", scales, count, 3)
    check_array("opacities", opacities, count)
    check_array("viewmats", viewmats, max(cameras, 1), 4, 4)
    check_array("Ks", Ks, cameras, 3, 3)
    given = colors.shape[1] if colors.ndim > 1 else 0
    if sh_degree is None:
        check_array("colors", colors, count, max(given, 1))
    else:
        check_array("colors", colors, count, max(given, sh_count(sh_degree)), 3)
    if backgrounds is not None:
        check_array("backgrounds", backgrounds, cameras, colors.shape[-1])
    if Ks.requires_grad:
        raise ValueError("Ks cannot take a gradient; pass Ks.detach()")

    kernels = kernels_for(means.device)
    sh = means.new_zeros(count, 1, 3) if sh_degree is None else colors
    gaussians = ActivatedGaussians(means, scales, quats, opacities, sh)
    images, alphas, seen = [], [], []
    for index, (viewmat, K) in enumerate(zip(viewmats, Ks, strict=True)):
        (fx, _, cx), (_, fy, cy), _ = K.tolist()
        camera = Camera(viewmat[:3].double().numpy(force=True), fx, fy, cx, cy, width, height)
        raster = RasterSettings(camera, near_plane, sh_degree or 0, rasterize_mode == "antialiased")
        rows, splats = autograd.project(kernels, gaussians, raster, pose=viewmat[:3])
        if splats.requires_grad:
            splats.retain_grad()
        seen.append(Visible(rows, splats, splats.new_zeros(len(rows), 2) if absgrad else None))
        values = colors[rows] if sh_degree is None else None
        colour, alpha, depth = _blend(kernels, seen[-1], values, camera, "D" in render_mode)
        planes = []
        if "RGB" in render_mode:
            behind = 0 if backgrounds is None else (1 - alpha) * backgrounds[index, :, None, None]
            planes.append(colour + behind)
        if depth is not None:
            planes.append((mean_depth(depth, alpha) if "ED" in render_mode else depth)[None])
        images.append(torch.cat(planes).permute(1, 2, 0))
        alphas.append(alpha[..., None])
    return torch.stack(images), torch.stack(alphas), seen


def _blend(
    kernels: SplatKernels, seen: Visible, values: Tensor | None, camera: Camera, depth: bool
) -> tuple[Tensor, Tensor, Tensor | None]:
    """Blend the splats' own colours, or `values` in their place, three channels at a time."""
    splats = seen.splats
    tiles = kernels.bin_tiles(splats.detach(), camera.width, 0, camera.height)
    passes, channels = [splats], 3
    if values is not None:
        channels = values.shape[1]
        triples = torch.nn.functional.pad(values, (0, -channels % 3)).split(3, dim=1)
        before, after = splats[:, : COLOUR.start], splats[:, COLOUR.stop :]
        passes = [torch.cat([before, triple, after], dim=1) for triple in triples]
    images = [autograd.blend(kernels, s, tiles, depth=depth, absgrad=seen.absgrad) for s in passes]
    assert images[0].alpha is not None
    return torch.cat([i.colour for i in images])[:channels], images[0].alpha, images[0].depth


def _check_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} is {value!r}; it must be one of {choices}")
