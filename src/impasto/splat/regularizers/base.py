"""What a regularizer is: a gradient on the Gaussians, or on one view's splats of them."""

from collections.abc import Set
from typing import Any, ClassVar

import torch
from torch import Tensor

from impasto.core.files.schema import NonNegative
from impasto.core.gaussians import Gaussians
from impasto.splat.gradients import SparseGradients
from impasto.splat.part import Part
from impasto.splat.render.renderer import Frame


class Regularizer(Part):
    """Write `forward` in plain torch, or `add_gradient` by hand."""

    weight: NonNegative = 1.0
    """Multiplies it."""

    needs: ClassVar[Set[str]] = frozenset({"still"})
    only_while_refining: ClassVar[bool] = False

    def forward(self, gaussians: Gaussians) -> Tensor:
        """A penalty [V] for each visible Gaussian. The loss is their sum over the whole count."""
        raise NotImplementedError(f"{type(self).__name__} has no `forward`")

    def add_gradient(self, gaussians: Any, update: SparseGradients[Any]) -> None:
        """To the gradients that the optimizer is about to follow."""
        with torch.enable_grad():
            leaves = gaussians._make(array[update.rows].requires_grad_() for array in gaussians)
            self.forward(leaves).sum().backward()
        for total, leaf in zip(update.gradients, leaves, strict=True):
            if leaf.grad is not None:  # the SH gradient stops at the degree in use
                covered = leaf.grad[tuple(map(slice, total.shape))]
                total.add_(covered, alpha=self.weight / max(1, self.context.table.total))


class SplatRegularizer(Regularizer):
    """One on splats, which leaves the optimizer its fused step."""

    needs = frozenset()

    def add_splat_gradient(self, frame: Frame, d_splats: Tensor) -> None:
        raise NotImplementedError(f"{type(self).__name__} has no `add_splat_gradient`")
