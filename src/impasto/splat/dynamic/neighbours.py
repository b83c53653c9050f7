"""Near neighbours of millions of points, on whichever device holds them, and with no wait for it.

Points that are close along a Morton curve are close in space, though the curve also parts some that
are close. So each point looks along several curves, whose grids are turned and shifted differently.
"""

import torch
from torch import Tensor

CURVES = 4
REACH = 16  # places on either side along a curve
_WINDOW = 2 * REACH + 1  # rows, with the point itself in the middle; known neighbours follow them
_BITS = 15  # for each of at most four axes
# A candidate is one int32: the bits of its squared distance, which order as that does, with the
# last six replaced by its row. So a plain minimum finds it, which is far quicker than `topk`.
_ROW, _STRUCK = (1 << 6) - 1, (1 << 31) - 1
_SAMPLE, _STRAYS = 4096, 0.02  # the grid spans a sample, less this share of it at each end
# Shifts and masks that put three zeros between each two of sixteen bits.
_SPREADING = (
    (24, 0x000000FF000000FF),
    (12, 0x000F000F000F000F),
    (6, 0x0303030303030303),
    (3, 0x1111111111111111),
)


def near_neighbours(points: Tensor, count: int) -> Tensor:
    """[N, count]: distinct others for each of the finite points [N, D], mostly its nearest.

    The points are float32, and `count` is less than N and at most REACH.
    """
    generator, axes = torch.Generator().manual_seed(0), points.shape[1]
    turns = torch.linalg.qr(torch.randn(CURVES, axes, axes, generator=generator)).Q
    shifts = torch.rand(CURVES, axes, generator=generator) / 4
    turns, shifts = (array.to(points, non_blocking=True) for array in (turns, shifts))
    unit = _in_unit_ball(points)
    nearest = torch.arange(len(points), device=points.device).expand(count, -1)
    gaps = torch.full_like(nearest, _STRUCK, dtype=torch.int32)
    for turn, shift in zip(turns, shifts, strict=True):
        nearest, gaps = _improved(points, _morton_order(unit, turn, shift), nearest, gaps)
    return nearest.T


def _in_unit_ball(points: Tensor) -> Tensor:
    """Distant points are drawn in, so that they do not use up the grid's bits."""
    sample = points[:: 1 + len(points) // _SAMPLE].sort(dim=0).values
    strays = int(_STRAYS * len(sample))
    offsets = points - sample[len(sample) // 2]
    extent = (sample[-1 - strays] - sample[strays]).norm()
    return offsets.div_((offsets.norm(dim=1, keepdim=True) + extent).clamp(min=1e-30))


def _morton_order(unit: Tensor, turn: Tensor, shift: Tensor) -> Tensor:
    # Not a matrix product, which a GPU may round to fewer bits than the grid has.
    turned = sum(column[:, None] * row for column, row in zip(unit.T, turn, strict=True))
    cells = ((turned + 1 + shift) * ((1 << _BITS) / 2.5)).long().clamp_(0, (1 << _BITS) - 1)
    for width, mask in _SPREADING:
        cells = (cells | cells << width) & mask
    return (cells << torch.arange(cells.shape[1], device=cells.device)).sum(dim=1).argsort()


def _improved(
    points: Tensor, order: Tensor, nearest: Tensor, gaps: Tensor
) -> tuple[Tensor, Tensor]:
    """The neighbours [count, N] and their candidates, with those within REACH in this order."""
    (count, length), along = nearest.shape, torch.arange(len(order), device=order.device)
    places = torch.empty_like(order).scatter_(0, order, along)
    there, back = order.expand(count, -1), places.expand(count, -1)
    known = nearest.gather(1, there)
    steps = places.index_select(0, known.flatten()).view_as(known).sub_(along)
    gaps = _least(_candidates(points.index_select(0, order), gaps.gather(1, there), steps), count)
    rows = steps.copy_(gaps & _ROW)
    new = order.index_select(0, (rows + (along - REACH)).clamp_(0, length - 1).flatten())
    new = new.view_as(known).where(rows < _WINDOW, known.gather(0, (rows - _WINDOW).clamp_(min=0)))
    return new.gather(1, back), gaps.gather(1, back)


def _candidates(line: Tensor, known: Tensor, steps: Tensor) -> Tensor:
    """For points in the curve's order, whose known neighbours are `steps` along it. Spoils them."""
    axes, every = line.T.contiguous(), known.new_full((_WINDOW + len(known), len(line)), _STRUCK)
    for step in range(1, min(REACH + 1, len(line))):
        gap = (axes[:, step:] - axes[:, :-step]).square_().sum(dim=0).view(torch.int32)
        every[REACH - step, step:] = every[REACH + step, :-step] = gap
    every[_WINDOW:] = known
    rows = torch.arange(len(every), dtype=torch.int32, device=line.device)
    every.bitwise_and_(~_ROW).bitwise_or_(rows[:, None])
    # A known neighbour is struck from the window, or it would count twice.
    return every.scatter_(0, steps.mul_(steps.abs() <= REACH).add_(REACH), _STRUCK)


def _least(candidates: Tensor, count: int) -> Tensor:
    found = []
    for _ in range(count):
        found.append(candidates.amin(dim=0, keepdim=True))
        candidates.scatter_(0, (found[-1] & _ROW).long(), _STRUCK)
    return torch.cat(found)
