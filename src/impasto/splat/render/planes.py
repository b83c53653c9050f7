"""Normals and depth from the Gaussians' planes, which go through the same blend as colours do."""

from collections.abc import Iterator, Mapping
from copy import copy
from functools import cached_property, partial

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, pad

from impasto.core.arrays.splats import COLOUR, DEPTH, Layers
from impasto.core.camera import Camera
from impasto.core.protocols import MEDIAN_DEPTH, NORMAL, PLANE_DEPTH
from impasto.core.view import BLACK, slopes_of
from impasto.splat.render.bands import Band

_PLANE = slice(COLOUR.start, DEPTH + 1)
_FURTHEST = 0.2  # of a splat's depth, by which a ray that grazes its plane may differ
_GRAZING = 0.02  # a cosine, below which a plane says nothing of a ray's depth


class PlaneBand:
    """A band whose splats have their planes in place of colour and depth."""

    def __init__(self, band: Band, planes: Tensor) -> None:
        """`planes` [V, 4] are of the splats that this rank projected."""
        self._planes, self._depths = band.routed(planes), band.splats[:, DEPTH, None]
        self._band = copy(band)
        self._band.splats = band.splats.clone()
        # Each counts by its nearness, or a little light from the sky would drag the blend back.
        torch.div(self._planes, self._depths, out=self._band.splats[:, _PLANE])

    @cached_property
    def _layers(self) -> Layers:
        return self._band.blend(BLACK, depth=True)

    @cached_property
    def _medians(self) -> Tensor:
        """[rows, W]. A pixel with none gets the number after the last splat's."""
        return self._band.median_splats().remainder(len(self._planes) + 1).long()

    def blended(self) -> Tensor:
        """[4, rows, W]: weighted sums, of which only the ratios mean anything."""
        normals, _, distances = self._layers
        assert distances is not None
        return torch.cat([normals, distances[None]])

    def median(self) -> Tensor:
        """[4, rows, W]: the plane of each pixel's median splat, or zeros."""
        return self._of_medians(self._planes)

    def backward(self, d_blended: Tensor, d_median: Tensor) -> tuple[Tensor, Tensor]:
        """The gradients of the band's splats, but for their colours and depths, and of planes."""
        d_layers = Layers(d_blended[:3], None, d_blended[3])
        d_splats = self._band.backward(BLACK, self._layers, d_layers, absgrad=False)
        sums = d_median.new_zeros(len(d_median), len(d_splats) + 1)
        sums.scatter_add_(1, self._medians.view(1, -1).expand(len(sums), -1), d_median.flatten(1))
        d_planes = (d_splats[:, _PLANE] / self._depths).add_(sums[:, :-1].T)
        d_splats[:, _PLANE] = 0
        return d_splats, d_planes

    def median_depth(self, camera: Camera) -> Tensor:
        """[H, W], of the whole image."""
        planes = self._band.whole(self._of_medians(torch.cat([self._planes, self._depths], dim=1)))
        depth, centres = plane_depth(planes[:4], camera), planes[4]
        return torch.where((depth - centres).abs() < _FURTHEST * centres, depth, centres)

    def _of_medians(self, values: Tensor) -> Tensor:
        columns = pad(values.T, (0, 1))
        found = columns.gather(1, self._medians.view(1, -1).expand(len(columns), -1))
        return found.view(len(columns), *self._medians.shape)


def facing(normals: Tensor, camera: Camera) -> Tensor:
    """[H, W]: −n·r, for each pixel's ray r of unit depth."""
    (x, y), (across, down, ahead) = slopes_of(camera, normals.device), normals
    return -torch.addcmul(ahead, across, x).addcmul(down, y)


def plane_depth(planes: Tensor, camera: Camera) -> Tensor:
    """Where each pixel's ray meets its plane [4, H, W], or 0. Alpha cancels, as in PGSR."""
    normals, distances = planes.split([3, 1])
    towards = facing(normals, camera)
    meets = towards.square() > _GRAZING**2 * normals.detach().square().sum(dim=0) + 1e-30
    return torch.div(distances.squeeze(0), towards.where(meets & (towards > 0), torch.inf))


def unit_normals(planes: Tensor) -> Tensor:
    normals = planes[:3]
    return normals * (normals.square().sum(dim=0) + 1e-20).rsqrt()


class SurfaceLayers(Mapping[str, Tensor]):
    """Each is computed when it is read, since a loss reads only some."""

    def __init__(self, blended: Tensor, median: Tensor, camera: Camera) -> None:
        self._makers = {
            NORMAL: partial(unit_normals, blended),
            PLANE_DEPTH: partial(plane_depth, blended, camera),
            MEDIAN_DEPTH: partial(plane_depth, median, camera),
        }

    def __getitem__(self, name: str) -> Tensor:
        return self._makers[name]()

    def __iter__(self) -> Iterator[str]:
        return iter(self._makers)

    def __len__(self) -> int:
        return len(self._makers)


def normals_from(nearness: Tensor, camera: Camera, side: int = 1) -> Tensor:
    """[3, H, W], in the camera's axes, from 1 / depth, whose slopes are averaged over a square."""
    around, (x, y) = (
        pad(nearness[None], (1, 1, 1, 1), "replicate")[0],
        slopes_of(camera, nearness.device),
    )
    across = (around[1:-1, 2:] - around[1:-1, :-2]) * (camera.fx / 2)
    down = (around[2:, 1:-1] - around[:-2, 1:-1]) * (camera.fy / 2)
    if side > 1:
        across, down = avg_pool2d(torch.stack([across, down]).nan_to_num(0), side, 1, side // 2)
    ahead = nearness - x * across - y * down
    shrink = -(across * across + down * down + ahead * ahead).rsqrt()
    return torch.stack([shrink * across, shrink * down, shrink * ahead])
