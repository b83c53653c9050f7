"""Sorts points along a space-filling curve."""

import torch
from torch import Tensor


def morton_order(points: Tensor, bits: int = 6) -> Tensor:
    """A permutation that puts neighbours in space near each other, and so in the same cache lines.

    Each axis is cut at quantiles, so that a few distant points do not use up its bits.
    """
    points = points[:, :3]
    if len(points) == 0:
        return torch.arange(0, device=points.device)
    sample = points[:: 1 + len(points) // (64 << bits)].T.sort(dim=1).values
    cells = torch.arange(1 << bits, device=points.device)
    cuts = sample[:, cells[1:] * sample.shape[1] >> bits].contiguous()
    spread = torch.stack([(cells >> bit & 1) << 3 * bit for bit in range(bits)]).sum(dim=0)
    x, y, z = spread[torch.searchsorted(cuts, points.T.contiguous())]
    return torch.argsort(x | y << 1 | z << 2, stable=True)
