"""Every splat over every pixel, with no tiles and no early stop."""

import torch
from torch import Tensor

from impasto.core.arrays.splats import CENTRE, COLOUR, DEPTH, OPACITY, WHITENING, Tiles
from impasto.ops.reference.projection import LEAST_ALPHA

MOST_ALPHA = 0.99


def depth_order(splats: Tensor) -> Tensor:
    """The positions of the sound splats, nearest first."""
    ux, _, vy = splats[:, WHITENING].unbind(1)
    sound = (splats.isfinite().all(1) & (ux > 0) & (vy > 0)).nonzero()[:, 0]
    return sound[splats[sound, DEPTH].argsort(stable=True)]


def pixel_offsets(splats: Tensor, band: Tiles) -> Tensor:
    """[H, W, V, 2]: from each splat's centre to each pixel's."""
    columns, rows = torch.arange(band.width), torch.arange(band.top, band.bottom)
    pixels = torch.stack(torch.meshgrid(columns, rows, indexing="xy"), dim=2).to(splats) + 0.5
    return pixels[:, :, None] - splats[..., CENTRE]


def alphas_of(splats: Tensor, offsets: Tensor) -> Tensor:
    """[H, W, V]."""
    ux, uy, vy = splats[..., WHITENING].unbind(-1)
    dx, dy = offsets.unbind(3)
    alphas = splats[..., OPACITY] * torch.exp(-((ux * dx + uy * dy) ** 2 + (vy * dy) ** 2) / 2)
    return torch.where(alphas >= LEAST_ALPHA, alphas.clamp(max=MOST_ALPHA), 0)


def composite(splats: Tensor, offsets: Tensor, background: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Colour, alpha and weighted depth from splats in depth order, [V, 10] or [H, W, V, 10]."""
    alphas = alphas_of(splats, offsets)
    light = torch.nn.functional.pad(1 - alphas, (1, 0), value=1).cumprod(dim=2)
    weights, left = alphas * light[..., :-1], light[..., -1]
    blended = (weights[:, :, None] @ splats[..., COLOUR.start :])[:, :, 0]
    colour = blended[..., :3] + left[..., None] * background
    return colour.permute(2, 0, 1).contiguous(), 1 - left, blended[..., 3]
