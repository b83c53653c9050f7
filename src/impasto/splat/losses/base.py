"""What a loss is, and how several are added up over a frame."""

from collections.abc import Sequence, Set
from functools import partial, reduce
from typing import ClassVar

import torch
from torch import Tensor

from impasto.core.arrays.splats import Layers, LossAndGradient, mean_depth
from impasto.core.files.schema import NonNegative
from impasto.core.protocols import Render
from impasto.splat.part import Part
from impasto.splat.render.renderer import Frame
from impasto.splat.sampling import Target


class Loss(Part):
    """Write `forward` in plain torch, or `value_and_gradient` for a kernel."""

    weight: NonNegative = 1.0

    needs: ClassVar[Set[str]] = frozenset({"depth"})  # without it, a loss gets only the colours
    # With None, every worker gets the whole image. A loss that is a mean over pixels can spare them
    # that, by saying how many rows above and below a pixel its gradient depends on.
    halo: ClassVar[int | None] = None

    def forward(self, render: Render, target: Target) -> Tensor:
        """One number, before `weight`."""
        raise NotImplementedError(f"{type(self).__name__} has no `forward`")

    def value_and_gradient(self, planes: Tensor, target: Target) -> LossAndGradient:
        """`planes` has the colours, and then alpha and Σ weight · depth if the loss needs depth."""
        with torch.enable_grad():
            leaf = planes.detach().requires_grad_()
            alpha, depth = leaf[3:] if len(leaf) > 3 else 2 * [torch.full_like(leaf[0], torch.nan)]
            render = Render(leaf[:3], alpha, mean_depth(depth, alpha))
            value = torch.as_tensor(self.forward(render, target)).reshape(())
            if value.requires_grad:
                value.backward()
        figures = planes.new_zeros(2, dtype=torch.float64)
        figures[0] = value.detach()
        return LossAndGradient(figures, torch.zeros_like(leaf) if leaf.grad is None else leaf.grad)


def total_loss(losses: Sequence[Loss], frame: Frame, target: Target) -> tuple[Tensor, Layers]:
    """This rank's part of the loss and of the mean squared error, and the gradient of its rows."""
    (colour, alpha, depth), results = frame.layers, []
    for loss in losses:
        planes = colour
        if "depth" in loss.needs:
            assert alpha is not None and depth is not None
            planes = torch.cat([colour, alpha[None], depth[None]])
        results.append(frame.band.loss(partial(_weighted, loss, target), planes, loss.halo))
    d_colour = reduce(torch.add, (result.gradient[:3] for result in results))
    others = [result.gradient[3:] for result in results if len(result.gradient) > 3]
    d_layers = Layers(d_colour, *(reduce(torch.add, others) if others else ()))
    return reduce(torch.add, (result.figures for result in results)), d_layers


def _weighted(loss: Loss, target: Target, planes: Tensor, top: int) -> LossAndGradient:
    target = target.of_rows(top, top + planes.shape[1])
    figures, gradient = loss.value_and_gradient(planes, target)
    if target.view.mask is not None:
        gradient.mul_(target.view.mask)  # a window may reach over the mask's edge
    if loss.weight != 1:
        figures[0].mul_(loss.weight)
        gradient.mul_(loss.weight)
    return LossAndGradient(figures, gradient)
