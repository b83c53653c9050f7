"""gsplat with its CUDA calls replaced, so that its real Python functions and checks still run.

Projection, SH and tile lists come from gsplat's own torch versions. Its torch rasteriser needs
CUDA, so the one here follows the tile lists by itself. Tensors may be on the second device.
"""

import sys
import types
from importlib.machinery import ModuleSpec

import torch
from gsplat.cuda import _torch_impl, _wrapper
from torch.utils._pytree import tree_leaves, tree_map_only


def _on_host(function):
    def call(*arguments):
        device = next(a.device for a in tree_leaves(arguments) if isinstance(a, torch.Tensor))
        results = function(*tree_map_only(torch.Tensor, torch.Tensor.cpu, arguments))
        return tree_map_only(torch.Tensor, lambda result: result.to(device), results)

    return call


def _project(means, covars, quats, scales, viewmats, Ks, width, height, eps2d, near, far, *rest):
    _, compensate, model, _ = rest
    if covars is None:
        covars, _ = _torch_impl._quat_scale_to_covar_preci(quats, scales, compute_preci=False)
    else:
        covars = covars[:, [0, 1, 2, 1, 3, 4, 2, 4, 5]].view(-1, 3, 3)
    return _torch_impl._fully_fused_projection(
        means, covars, viewmats, Ks, width, height, eps2d, near, far, compensate, model
    )


def _project_packed(*arguments):
    *given, sparse, compensate, model, opacities = arguments
    assert not sparse and not compensate
    results = _project(*given, compensate, model, opacities)[:4]
    rows = (results[0][0] > 0).all(dim=1).nonzero()[:, 0]
    first = torch.zeros_like(rows)
    return first, first, rows, *(result[0, rows] for result in results), None


def _intersect(means2d, radii, depths, image_ids, gaussian_ids, images, size, across, down, *rest):
    assert radii.dtype == torch.int32
    if gaussian_ids is not None:
        means2d, radii, depths = means2d[None], radii[None], depths[None]
    return _torch_impl._isect_tiles(means2d, radii, depths, size, across, down)


def _rasterize(means2d, *rest):
    def keep(sums):
        means2d.absgrad = sums.to(means2d.device)

    return _on_host(_blend)(means2d, *rest[:-1], keep if rest[-1] else None)


def _blend(means2d, conics, colours, opacities, backgrounds, masks, width, height, *rest):
    size, offsets, flatten_ids, keep_absgrad = rest
    if means2d.ndim == 2:  # packed
        means2d, conics, colours, opacities = (
            a[None] for a in (means2d, conics, colours, opacities)
        )
    ys, xs = torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij")
    tile = (ys // size * offsets.shape[-1] + xs // size)[..., None]
    bounds = torch.cat([offsets.flatten(), torch.tensor([len(flatten_ids)])])
    entries, ids = torch.arange(len(flatten_ids)), flatten_ids.long()
    listed = (bounds[tile] <= entries) & (entries < bounds[tile + 1])

    deltas = torch.stack([xs, ys], dim=2)[:, :, None] + 0.5 - means2d[0, ids]
    if keep_absgrad:

        def keep(gradient):
            sums = gradient.abs().sum(dim=(0, 1))[None]
            keep_absgrad(torch.zeros_like(means2d).index_add(1, ids, sums))

        deltas.register_hook(keep)
    (dx, dy), (a, b, c) = deltas.unbind(3), conics[0, ids].unbind(1)
    alphas = opacities[0, ids] * torch.exp(-(a * dx * dx + c * dy * dy) / 2 - b * dx * dy)
    alphas = torch.where(listed & (alphas >= 1 / 255), alphas.clamp(max=0.999), 0)
    light = torch.nn.functional.pad(1 - alphas, (1, 0), value=1).cumprod(dim=2)
    behind = 0 if backgrounds is None else backgrounds
    image = (alphas * light[..., :-1]) @ colours[0, ids] + light[..., -1:] * behind
    return image[None], 1 - light[None, ..., -1:]


def _adam(values, gradient, first, second, visible, rate, beta1, beta2, epsilon):
    assert visible.dtype == torch.bool and visible.shape == values.shape[:1]
    assert all(array.is_contiguous() for array in (values, gradient, first, second, visible))
    shares = visible.view(-1, *[1] * (values.ndim - 1)).float()
    first.lerp_(gradient, shares * (1 - beta1))
    second.lerp_(gradient.square(), shares * (1 - beta2))
    values.sub_(rate * shares * first / (second.sqrt() + epsilon))


def run_gsplat_on_host(monkeypatch):
    def harmonics(degree, directions, coefficients, masks):
        return _torch_impl._spherical_harmonics(degree, directions, coefficients)

    functions = {
        "adam": _adam,
        "intersect_tile": _on_host(_intersect),
        "intersect_offset": _on_host(_torch_impl._isect_offset_encode),
    }
    built = types.SimpleNamespace(__spec__=ModuleSpec("gsplat.csrc", None))
    monkeypatch.setitem(sys.modules, "gsplat.csrc", built)
    monkeypatch.setitem(sys.modules, "gsplat.cuda._backend", types.SimpleNamespace(_C=built))
    monkeypatch.setattr(_wrapper, "_make_lazy_cuda_func", functions.__getitem__)
    monkeypatch.setattr(_wrapper._FullyFusedProjection, "apply", _on_host(_project))
    monkeypatch.setattr(_wrapper._FullyFusedProjectionPacked, "apply", _on_host(_project_packed))
    monkeypatch.setattr(_wrapper._SphericalHarmonics, "apply", _on_host(harmonics))
    monkeypatch.setattr(_wrapper._RasterizeToPixels, "apply", _rasterize)
