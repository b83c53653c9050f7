"""gsplat with its CUDA calls replaced, so that its real Python functions and checks still run.

Projection, SH and tile lists come from gsplat's own torch versions. Its torch rasteriser needs
CUDA, so the one here follows the tile lists by itself.
"""

import sys
import types

import torch
from gsplat.cuda import _torch_impl, _wrapper


def _project(means, covars, quats, scales, viewmats, Ks, width, height, eps2d, near, far, *rest):
    _, compensate, model, _ = rest
    if covars is None:
        covars, _ = _torch_impl._quat_scale_to_covar_preci(quats, scales, compute_preci=False)
    else:
        covars = covars[:, [0, 1, 2, 1, 3, 4, 2, 4, 5]].view(-1, 3, 3)
    return _torch_impl._fully_fused_projection(
        means, covars, viewmats, Ks, width, height, eps2d, near, far, compensate, model
    )


def _intersect(means2d, radii, depths, image_ids, gaussian_ids, images, size, across, down, *rest):
    assert radii.dtype == torch.int32
    return _torch_impl._isect_tiles(means2d, radii, depths, size, across, down)


def _rasterize(means2d, conics, colours, opacities, backgrounds, masks, width, height, *rest):
    size, offsets, flatten_ids, absgrad = rest
    ys, xs = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    tile = (ys // size * offsets.shape[-1] + xs // size)[..., None]
    bounds = torch.cat([offsets.flatten(), torch.tensor([len(flatten_ids)])])
    entries, ids = torch.arange(len(flatten_ids)), flatten_ids.long()
    listed = (bounds[tile] <= entries) & (entries < bounds[tile + 1])

    deltas = torch.stack([xs, ys], dim=2)[:, :, None] + 0.5 - means2d[0, ids]
    if absgrad:

        def keep(gradient):
            sums = gradient.abs().sum(dim=(0, 1))[None]
            means2d.absgrad = torch.zeros_like(means2d).index_add(1, ids, sums)

        deltas.register_hook(keep)
    (dx, dy), (a, b, c) = deltas.unbind(3), conics[0, ids].unbind(1)
    alphas = opacities[0, ids] * torch.exp(-(a * dx * dx + c * dy * dy) / 2 - b * dx * dy)
    alphas = torch.where(listed & (alphas >= 1 / 255), alphas.clamp(max=0.999), 0)
    light = torch.nn.functional.pad(1 - alphas, (1, 0), value=1).cumprod(dim=2)
    behind = 0 if backgrounds is None else backgrounds
    image = (alphas * light[..., :-1]) @ colours[0, ids] + light[..., -1:] * behind
    return image[None], 1 - light[None, ..., -1:]


def run_gsplat_on_host(monkeypatch):
    def harmonics(degree, directions, coefficients, masks):
        return _torch_impl._spherical_harmonics(degree, directions, coefficients)

    functions = {"intersect_tile": _intersect, "intersect_offset": _torch_impl._isect_offset_encode}
    monkeypatch.setitem(sys.modules, "gsplat.cuda._backend", types.SimpleNamespace(_C=object()))
    monkeypatch.setattr(_wrapper, "_make_lazy_cuda_func", functions.__getitem__)
    monkeypatch.setattr(_wrapper._FullyFusedProjection, "apply", _project)
    monkeypatch.setattr(_wrapper._SphericalHarmonics, "apply", harmonics)
    monkeypatch.setattr(_wrapper._RasterizeToPixels, "apply", _rasterize)
