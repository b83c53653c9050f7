"""The pixel rows that a rank blends, with the splats that touch them, from whichever rank."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise

import torch
from torch import Tensor

from impasto.core.arrays.splats import CENTRE, GRADIENT_WIDTH, Layers, LossAndGradient
from impasto.core.camera import Camera
from impasto.core.distributed.group import Group
from impasto.core.system.events import DeviceEvent
from impasto.core.view import Colour
from impasto.ops.interfaces import Kernels
from impasto.ops.reference.projection import vertical_reach

# A mean over some rows of an image, from their planes [C, rows, W] and the number of the first.
RowLoss = Callable[[Tensor, int], LossAndGradient]


class Band:
    """The whole image, for a process alone."""

    def __init__(
        self, kernels: Kernels, splats: Tensor, camera: Camera, *, rough: bool = False
    ) -> None:
        self._kernels, self.splats, self.visible = kernels, splats, len(splats)
        self.tiles = kernels.bin_tiles(splats, camera.width, 0, camera.height, rough=rough)

    def blend(self, background: Colour, *, depth: bool = False) -> Layers:
        return self._kernels.blend(self.splats, self.tiles, background, depth=depth)

    def median_splats(self) -> Tensor:
        return self._kernels.median_splats(self.splats, self.tiles)

    def loss(self, loss: RowLoss, image: Tensor, halo: int | None) -> LossAndGradient:
        """Its part of the whole image's figures, and their gradient by its own pixels."""
        return loss(image, 0)

    def backward(self, background: Colour, image: Layers, d: Layers, *, absgrad: bool) -> Tensor:
        """The gradient of `splats`."""
        given = self.splats, self.tiles, background, image, d
        return self._kernels.blend_backward(*given, absgrad=absgrad)

    def routed(self, values: Tensor) -> Tensor:
        """From a row for each splat that this rank projected to one for each of `splats`."""
        return values

    def returned(self, gradients: Tensor) -> Tensor:
        """The transpose of `routed`."""
        return gradients

    def returning(self, gradients: Tensor) -> Callable[[], Tensor]:
        """`returned`, which may go on beside other work until its result is called for."""
        arrived = self.returned(gradients)
        return lambda: arrived

    def whole(self, plane: Tensor) -> Tensor:
        """Every rank's rows of an image [..., rows, W]."""
        return plane


class ShardedBand(Band):
    """Rank r has the rows from cuts[r] up to cuts[r + 1], which may be none.

    Splats arrive in order of rank, so ties in depth fall as in one table of all the shards in turn.

    On a GPU the host waits twice: for the number of splats that each rank sends to each, and in
    `bin_tiles`, for the number of pairs of tiles and splats among those that came.
    """

    def __init__(
        self,
        kernels: Kernels,
        group: Group,
        splats: Tensor,
        camera: Camera,
        cuts: Sequence[int],
        microseconds: int = 0,
        *,
        rough: bool = False,
    ) -> None:
        """`microseconds` goes round with the counts, to spare a message: see `reported`."""
        self._kernels, self._group, self._camera = kernels, group, camera
        self._bands, self._projected = list(pairwise(cuts)), len(splats)
        self._top, self._bottom = self._bands[group.rank]
        touching = _touching(splats, self._bands)
        known = torch.tensor([len(splats), microseconds]).to(splats.device, non_blocking=True)
        *counts, visible, self.reported = group.all_gather(
            torch.cat([touching.sum(dim=1), known])
        ).T.tolist()
        self._giving = [to_one[group.rank] for to_one in counts]
        self._taking, self.visible = counts[group.rank], sum(visible)
        # The rows for each rank in turn.
        self._route = touching.nonzero_static(size=sum(self._giving))[:, 1].contiguous()
        self.splats = self.routed(splats)
        self._marks: list[DeviceEvent] = []  # the start and end of each stretch of its own work
        self._mark()
        if self._top < self._bottom:
            rows = self._top, self._bottom
            self.tiles = kernels.bin_tiles(self.splats, camera.width, *rows, rough=rough)

    def seconds(self) -> float:
        """That it took up to the end of `backward`, less any waiting for other ranks."""
        stretches = zip(self._marks[::2], self._marks[1::2], strict=False)
        return sum(end.seconds_since(start) for start, end in stretches)

    def blend(self, background: Colour, *, depth: bool = False) -> Layers:
        if self._top < self._bottom:
            return super().blend(background, depth=depth)
        nothing = self.splats.new_zeros(3, 0, self._camera.width)
        return Layers(nothing, nothing[0], nothing[0])

    def median_splats(self) -> Tensor:
        if self._top < self._bottom:
            return super().median_splats()
        return self.splats.new_zeros(0, self._camera.width, dtype=torch.int32)

    def loss(self, loss: RowLoss, image: Tensor, halo: int | None) -> LossAndGradient:
        if halo is None:
            figures, gradient = loss(self.whole(image), 0)
            share = (self._bottom - self._top) / self._camera.height
            return LossAndGradient(figures * share, gradient[:, self._top : self._bottom].clone())
        strip, first = self._with_halos(image, halo)
        if self._top == self._bottom:
            return LossAndGradient(image.new_zeros(2, dtype=torch.float64), image)

        def part(rows: int) -> LossAndGradient:
            """Of the strip's first rows, as a share of the whole image's."""
            figures, gradient = loss(strip[:, :rows], first)
            return LossAndGradient(figures * (rows / self._camera.height), gradient)

        rows, above = strip.shape[1], self._top - first
        figures, gradient = part(rows)
        if above:
            # Two strips overlap about their cut. The overlap's own figures are just what they
            # count twice, and what they get wrong by padding each other's ends with zeros.
            figures = figures - part(min(above + halo, rows)).figures
        own = gradient[:, above : above + self._bottom - self._top]
        return LossAndGradient(figures, own * (rows / self._camera.height))

    def backward(self, background: Colour, image: Layers, d: Layers, *, absgrad: bool) -> Tensor:
        if self._top < self._bottom:
            d_splats = super().backward(background, image, d, absgrad=absgrad)
        else:
            d_splats = self.splats.new_zeros(0, GRADIENT_WIDTH)
        self._mark()
        return d_splats

    def routed(self, values: Tensor) -> Tensor:
        parts = values.index_select(0, self._route).split(self._giving)
        return torch.cat(self._exchanged(parts, self._taking))

    def returned(self, gradients: Tensor) -> Tensor:
        nothing = gradients.new_zeros(1, *gradients.shape[1:])
        arrived = torch.cat(
            [*self._exchanged(gradients.split(self._taking), self._giving), nothing]
        )
        return _summed(arrived, self._route, self._projected)

    def whole(self, plane: Tensor) -> Tensor:
        margins = 0, 0, self._top, self._camera.height - self._bottom
        return self._group.sum(torch.nn.functional.pad(plane, margins))

    def _mark(self) -> None:
        self._marks.append(DeviceEvent(self.splats.device, timed=True))

    def _exchanged(self, parts: Sequence[Tensor], taking: Sequence[int]) -> list[Tensor]:
        """A part for each rank goes, and one from each comes. This rank's own is not copied."""
        rank = self._group.rank
        leaving = [part[:0] if other == rank else part for other, part in enumerate(parts)]
        coming = [0 if other == rank else count for other, count in enumerate(taking)]
        arrived = [
            *self._group.all_to_all(torch.cat(leaving), [*map(len, leaving)], coming).split(coming)
        ]
        arrived[rank] = parts[rank]
        return arrived

    def _with_halos(self, image: Tensor, halo: int) -> tuple[Tensor, int]:
        """Its rows with those on either side, and the number of the first."""
        height, rank = self._camera.height, self._group.rank

        def wanted(by: int, of: int) -> range:
            (top, bottom), (first, end) = self._bands[by], self._bands[of]
            if by == of or top == bottom:
                return range(first, first)
            return range(max(top - halo, first), min(bottom + halo, end, height))

        giving = [wanted(other, rank) for other in range(self._group.size)]
        taking = [len(wanted(rank, other)) for other in range(self._group.size)]
        rows = [image.narrow(1, r.start - self._top if r else 0, len(r)) for r in giving]
        leaving = torch.cat(rows, dim=1).transpose(0, 1)
        self._mark()
        arrived = self._group.all_to_all(leaving, [*map(len, giving)], taking).transpose(0, 1)
        self._mark()
        above = sum(taking[:rank])
        return torch.cat([arrived[:, :above], image, arrived[:, above:]], dim=1), self._top - above


def _touching(splats: Tensor, bands: Sequence[tuple[int, int]]) -> Tensor:
    """bool [bands, V]."""
    centres, reach = splats[:, CENTRE.stop - 1], vertical_reach(splats)
    edges = [(top, bottom) if top < bottom else (math.inf, -math.inf) for top, bottom in bands]
    tops, bottoms = torch.tensor(edges).to(splats, non_blocking=True).split(1, dim=1)
    return torch.logical_and(centres + reach > tops, centres - reach < bottoms)


def _summed(values: Tensor, rows: Tensor, count: int) -> Tensor:
    """`index_add_` into `count` rows of zeros, but quicker on a CPU where few rows come twice.

    `values` has one more row than `rows`, of zeros.
    """
    if not values.is_cpu:
        return values.new_zeros(count, *values.shape[1:]).index_add_(0, rows, values[:-1])
    places = torch.arange(len(rows), device=rows.device)
    chosen = rows.new_full((count,), len(rows)).scatter_(0, rows, places)
    others = (chosen.index_select(0, rows) != places).nonzero()[:, 0]
    totals = values.index_select(0, chosen)
    return totals.index_add_(0, rows.index_select(0, others), values.index_select(0, others))
