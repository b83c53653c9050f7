"""Near neighbours of millions of points, on whichever device holds them, and with no wait for it.

Points that are close along a Morton curve are close in space, though the curve also parts some that
are close. So each point looks along several curves, whose grids are turned and shifted differently.
"""

import math

import torch
from torch import Tensor

CURVES = 4
REACH = 16  # places on either side along a curve
_BITS = 15  # for each of at most four axes
_SAMPLE, _STRAYS = 4096, 0.02  # the grid spans a sample, less this share of it at each end
# Shifts and masks that put three zeros between each two of sixteen bits.
_SPREADING = (
    (24, 0x000000FF000000FF),
    (12, 0x000F000F000F000F),
    (6, 0x0303030303030303),
    (3, 0x1111111111111111),
)


def near_neighbours(points: Tensor, count: int) -> Tensor:
    """[N, count]: distinct others for each of the finite points [N, D], most of them its nearest.

    `count` is less than N, and at most REACH.
    """
    generator, axes = torch.Generator().manual_seed(0), points.shape[1]
    turns = torch.linalg.qr(torch.randn(CURVES, axes, axes, generator=generator)).Q
    shifts = torch.rand(CURVES, axes, generator=generator) / 4
    turns, shifts = (array.to(points, non_blocking=True) for array in (turns, shifts))
    unit = _in_unit_ball(points)
    nearest = torch.arange(len(points), device=points.device)[:, None].repeat(1, count)
    gaps = points.new_full(nearest.shape, math.inf)
    for turn, shift in zip(turns, shifts, strict=True):
        _look_along(points, _morton_order(unit, turn, shift), nearest, gaps)
    return nearest


def _in_unit_ball(points: Tensor) -> Tensor:
    """Distant points are drawn in, so that they do not use up the grid's bits."""
    sample = points[:: 1 + len(points) // _SAMPLE].sort(dim=0).values
    strays = int(_STRAYS * len(sample))
    offsets = points - sample[len(sample) // 2]
    extent = (sample[-1 - strays] - sample[strays]).norm()
    return offsets / (offsets.norm(dim=1, keepdim=True) + extent).clamp(min=1e-30)


def _morton_order(unit: Tensor, turn: Tensor, shift: Tensor) -> Tensor:
    # Not a matrix product, which a GPU may round to fewer bits than the grid has.
    turned = sum(column[:, None] * row for column, row in zip(unit.T, turn, strict=True))
    cells = ((turned + 1 + shift) * ((1 << _BITS) / 2.5)).long().clamp_(0, (1 << _BITS) - 1)
    for width, mask in _SPREADING:
        cells = (cells | cells << width) & mask
    return (cells << torch.arange(cells.shape[1], device=cells.device)).sum(dim=1).argsort()


def _look_along(points: Tensor, order: Tensor, nearest: Tensor, gaps: Tensor) -> None:
    """Improve `nearest`, and their squared distances, with points within REACH in this order."""
    (length, count), line = nearest.shape, points.index_select(0, order).T.contiguous()
    window = points.new_full((2 * REACH + 1, length), math.inf)  # the point itself is its middle
    for step in range(1, min(REACH + 1, length)):
        gap = (line[:, step:] - line[:, :-step]).square_().sum(dim=0).clamp_(max=1e38)
        window[REACH - step, step:] = window[REACH + step, :-step] = gap
    every = torch.cat([window.T, gaps.index_select(0, order)], dim=1)

    # A neighbour that is known already is struck from the window, or it would count twice.
    places, known = torch.arange(length, device=order.device), nearest.index_select(0, order)
    steps = torch.empty_like(order).index_copy_(0, order, places).take(known) - places[:, None]
    every.scatter_(1, steps.where(steps.abs() <= REACH, 0) + REACH, math.inf)

    least, columns = every.topk(count, largest=False, sorted=False)
    new = order.take((places[:, None] + columns - REACH).clamp_(0, length - 1))
    old = known.gather(1, (columns - len(window)).clamp_(min=0))
    nearest.index_copy_(0, order, new.where(columns < len(window), old))
    gaps.index_copy_(0, order, least)
