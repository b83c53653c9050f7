"""What a loss is, and how several are added up over a frame."""

from collections.abc import Mapping, Sequence, Set
from functools import partial, reduce
from itertools import zip_longest
from typing import ClassVar

import torch
from torch import Tensor

from impasto.core.arrays.splats import Layers, LossAndGradient, mean_depth
from impasto.core.files.schema import NonNegative
from impasto.core.protocols import Render
from impasto.splat.part import Part
from impasto.splat.render.planes import PlaneBand, SurfaceLayers
from impasto.splat.render.renderer import Frame
from impasto.splat.sampling import Target

_ENDS = (
    3,
    5,
    9,
)  # among the planes that a loss is given: of colours, of depth, and of blended planes


class Loss(Part):
    """Write `forward` in plain torch, or `value_and_gradient` for a kernel."""

    weight: NonNegative = 1.0
    """Multiplies it."""

    needs: ClassVar[Set[str]] = frozenset({"depth"})  # without it, a loss gets only the colours
    # With None, every worker gets the whole image. A loss that is a mean over pixels can spare them
    # that, by saying how many rows above and below a pixel its gradient depends on.
    halo: ClassVar[int | None] = None

    def is_due(self, turn: int, progress: float) -> bool:
        """Whether it applies to this view. What only it needs is otherwise not rendered."""
        return True

    def forward(self, render: Render, target: Target) -> Tensor:
        """One number, before `weight`."""
        raise NotImplementedError(f"{type(self).__name__} has no `forward`")

    def value_and_gradient(self, planes: Tensor, target: Target) -> LossAndGradient:
        """`planes` has the colours, and then alpha and Σ weight · depth if the loss needs depth or
        normals. For normals, the blended planes and the median ones follow: see `PlaneBand`."""
        with torch.enable_grad():
            leaves = [part.detach().requires_grad_() for part in _parts_of(planes)]
            value = torch.as_tensor(self.forward(_render_of(leaves, target), target)).reshape(())
            if value.requires_grad:
                value.backward()
        figures = planes.new_zeros(2, dtype=torch.float64)
        figures[0] = value.detach()
        gradients = [torch.zeros_like(leaf) if leaf.grad is None else leaf.grad for leaf in leaves]
        return LossAndGradient(figures, torch.cat(gradients))


def _parts_of(planes: Tensor) -> tuple[Tensor, ...]:
    return planes.tensor_split([end for end in _ENDS if end < len(planes)])


def _render_of(parts: Sequence[Tensor], target: Target) -> Render:
    (colour, *others), camera = parts, target.view.camera
    layers: Mapping[str, Tensor] = {}
    alpha, depth = others[0] if others else 2 * [torch.full_like(colour[0], torch.nan)]
    if len(others) > 1:
        layers = SurfaceLayers(others[1], others[2], camera)
    return Render(colour, alpha, mean_depth(depth, alpha), layers)


def total_loss(
    losses: Sequence[Loss], frame: Frame, target: Target, surface: PlaneBand | None = None
) -> tuple[Tensor, Layers, Sequence[Tensor]]:
    """This rank's part of the loss and of the mean squared error; the gradient of its rows; and,
    if `surface` is given for a loss that needs normals, the arguments of its `backward`."""
    colour, alpha, depth = frame.layers
    every, results = colour, []
    if frame.with_depth:
        assert alpha is not None and depth is not None
        more = [surface.blended(), surface.median()] if surface else []
        every = torch.cat([colour, alpha[None], depth[None], *more])
    for loss in losses:
        end = None if "normals" in loss.needs else _ENDS["depth" in loss.needs]
        results.append(frame.band.loss(partial(_weighted, loss, target), every[:end], loss.halo))
    d_colour, *others = (
        reduce(torch.add, (part for part in parts if part is not None))
        for parts in zip_longest(*(_parts_of(result.gradient) for result in results))
    )
    figures = reduce(torch.add, (result.figures for result in results))
    return figures, Layers(d_colour, *(others[0] if others else ())), others[1:]


def _weighted(loss: Loss, target: Target, planes: Tensor, top: int) -> LossAndGradient:
    target = target.of_rows(top, top + planes.shape[1])
    figures, gradient = loss.value_and_gradient(planes, target)
    if target.view.mask is not None:
        gradient.mul_(target.view.mask)  # a window may reach over the mask's edge
    if loss.weight != 1:
        figures[0].mul_(loss.weight)
        gradient.mul_(loss.weight)
    return LossAndGradient(figures, gradient)
