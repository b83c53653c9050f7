"""Grendel's batching: each rank blends a whole view of the batch, with every rank's splats.

No rank then needs another's pixels. Each exchange is started early and awaited late, so a rank
projects the next view, or blends its own, while splats and gradients travel.
"""

from collections.abc import Callable, Sequence
from typing import Self

import torch
from torch import Tensor

from impasto.core.arrays.splats import GRADIENT_WIDTH, Layers, LossAndGradient
from impasto.core.camera import Camera
from impasto.core.distributed.group import Group
from impasto.core.view import Colour
from impasto.ops.interfaces import Kernels
from impasto.splat.render.bands import Band, RowLoss


def views_at_once(batch_size: int, ranks: int) -> int:
    """With one, the ranks share the rows of each view in turn."""
    return 1 if batch_size % ranks else ranks


class WholeViewBand(Band):
    """All of the image on the rank `owner`, and none of it on the others. Call `received` first."""

    def __init__(
        self, kernels: Kernels, group: Group, splats: Tensor, camera: Camera, owner: int
    ) -> None:
        self._kernels, self._group, self._camera = kernels, group, camera
        self._is_owner, nobody = group.rank == owner, [0] * group.size
        counts = group.all_gather(torch.tensor(len(splats), device="cpu")).tolist()
        self._giving = [len(splats) * (rank == owner) for rank in range(group.size)]
        self._taking: Sequence[int] = counts if self._is_owner else nobody
        self.visible = sum(counts)
        self._coming = group.all_to_all_async(splats, self._giving, self._taking)

    def received(self, *, rough: bool = False) -> Self:
        self.splats, camera = self._coming(), self._camera
        if self._is_owner:
            rows = 0, camera.height
            self.tiles = self._kernels.bin_tiles(self.splats, camera.width, *rows, rough=rough)
        return self

    def blend(self, background: Colour, *, depth: bool = False) -> Layers:
        if self._is_owner:
            return super().blend(background, depth=depth)
        nothing = self.splats.new_zeros(3, 0, self._camera.width)
        return Layers(nothing, nothing[0], nothing[0])

    def median_splats(self) -> Tensor:
        if self._is_owner:
            return super().median_splats()
        return self.splats.new_zeros(0, self._camera.width, dtype=torch.int32)

    def loss(self, loss: RowLoss, image: Tensor, halo: int | None) -> LossAndGradient:
        if self._is_owner:
            return loss(image, 0)
        return LossAndGradient(image.new_zeros(2, dtype=torch.float64), image)

    def backward(self, background: Colour, image: Layers, d: Layers, *, absgrad: bool) -> Tensor:
        if self._is_owner:
            return super().backward(background, image, d, absgrad=absgrad)
        return self.splats.new_zeros(0, GRADIENT_WIDTH)

    def routed(self, values: Tensor) -> Tensor:
        return self._group.all_to_all(values, self._giving, self._taking)

    def returned(self, gradients: Tensor) -> Tensor:
        return self.returning(gradients)()

    def returning(self, gradients: Tensor) -> Callable[[], Tensor]:
        return self._group.all_to_all_async(gradients, self._taking, self._giving)

    def whole(self, plane: Tensor) -> Tensor:
        missing = self._camera.height - plane.shape[-2]
        return self._group.sum(torch.nn.functional.pad(plane, (0, 0, 0, missing)))
