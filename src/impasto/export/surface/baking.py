"""Colours for places on a mesh, from renders of the scene that it came from.

Renders share one exposure, and have none of the photos' passers-by. Each vertex weighs the views
that show it best, and those weights are interpolated, so no seam shows where one view gives way.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from impasto.core.camera import Camera
from impasto.core.protocols import RenderOptions, Scene
from impasto.core.sampling import projected, sampled
from impasto.export.surface.depth_maps import DepthMap, surface_colours
from impasto.export.surface.mesh import Mesh
from impasto.export.surface.unwrapping import Atlas, texels_of

SIDE = 2048  # pixels on the longer side of a render, at most
TEXTURE_SIDES = 256, 4096
SHARPNESS, LEAST_WEIGHT = 4, 0.15  # the power of a view's worth, over the best one's; and its cut
BEHIND = 0.04  # of its depth, from which a place is hidden
_HIDDEN = 1e-2  # the factor on a view's worth there, which still colours a filled hole
_MARGIN = 0.1  # of half a picture, over which its worth falls away
_AT_ONCE = 1 << 17


class Baker:
    def __init__(
        self, scene: Scene, cameras: Sequence[Camera], maps: Sequence[DepthMap], mesh: Mesh
    ) -> None:
        """`maps` are from smaller copies of `cameras`."""
        self._scene, self._mesh, origin = scene, mesh, cameras[0].eye
        self._cameras = [camera.within(SIDE) for camera in cameras]
        self._maps = [DepthMap(camera.relative_to(origin), planes) for camera, planes in maps]
        self._points = torch.from_numpy(mesh.vertices - origin).float()
        self._normals = torch.from_numpy(mesh.vertex_normals()).float()

    def texture_side(self) -> int:
        """A power of two, with about a texel for each pixel of the nearest photos."""
        eyes = torch.tensor(np.array([own.camera.eye for own in self._maps])).float()
        distance = (
            torch.cdist(self._points[:: 1 + len(self._points) // 2000], eyes).amin(1).median()
        )
        pixel = float(distance) / np.median([camera.fx for camera in self._cameras])
        area = np.linalg.norm(self._mesh.face_normals(), axis=1).sum()  # half is lost in packing
        wanted = max(np.sqrt(area) / pixel, 6 * np.sqrt(len(self._mesh.faces)))
        return int(np.clip(2 ** np.ceil(np.log2(wanted)), *TEXTURE_SIDES))

    def vertex_colours(self, report: Callable[[float], None]) -> NDArray[np.float32]:
        rows = torch.arange(len(self._points))
        return self._baked(rows[:, None], rows, torch.ones(len(rows), 1), report).numpy()

    def texture(self, atlas: Atlas, report: Callable[[float], None]) -> NDArray[np.uint8]:
        places, faces, shares = map(torch.from_numpy, texels_of(atlas))
        colours = self._baked(torch.from_numpy(atlas.sources[atlas.faces]), faces, shares, report)
        image = colours.mean(dim=0).mul(255).byte().repeat(atlas.side**2, 1)
        image[places] = colours.mul_(255).round_().byte()
        return image.view(atlas.side, atlas.side, 3).numpy()

    def _baked(
        self, corners: Tensor, faces: Tensor, shares: Tensor, report: Callable[[float], None]
    ) -> Tensor:
        """[T, 3], at the places with those `shares` of the `corners` of those `faces`."""
        best = torch.zeros(len(self._points))
        for depth_map in self._maps:
            torch.maximum(best, self._worth(depth_map), out=best)
        sums, positions = torch.zeros(len(faces), 4), self._points[corners]
        for done, (camera, depth_map) in enumerate(zip(self._cameras, self._maps, strict=True)):
            relative = self._worth(depth_map) / best.clamp(min=1e-30)
            weights = (relative**SHARPNESS - LEAST_WEIGHT).clamp(min=0)[corners]
            chosen = weights.any(dim=1).index_select(0, faces).nonzero()[:, 0]
            if len(chosen):
                colours = surface_colours(self._scene.render(camera, RenderOptions()))
                table = torch.cat([positions, weights[..., None]], dim=2)
                for rows in chosen.split(_AT_ONCE):
                    own = table.index_select(0, faces[rows]).mul_(shares[rows, :, None]).sum(dim=1)
                    places, sight = _sight(own[:, :3], depth_map)
                    weight = (own[:, 3] + 1e-4) * (sight + 1e-6)
                    terms = torch.cat([weight * sampled(colours, places), weight[None]])
                    sums.index_add_(0, rows, terms.T.contiguous())
            report((done + 1) / len(self._maps))
        return sums[:, :3].div_(sums[:, 3:]).nan_to_num_(0.5).clamp_(0, 1)

    def _worth(self, depth_map: DepthMap) -> Tensor:
        """[V]: about how many pixels it has for a unit of length at each vertex."""
        towards = torch.from_numpy(depth_map.camera.eye).float() - self._points
        distances = towards.norm(dim=1).clamp(min=1e-20)
        cosines = (towards * self._normals).sum(dim=1) / distances
        density = (cosines.clamp(min=0) + 0.02).sqrt() * depth_map.camera.fx / distances
        worth: Tensor = density * _sight(self._points, depth_map)[1]
        return worth


def _sight(points: Tensor, depth_map: DepthMap) -> tuple[Tensor, Tensor]:
    """Their places in its picture, and from 0 to 1 how well it shows them."""
    places, z = projected(points, depth_map.camera)
    inside = ((1 - places.abs().amax(dim=1)) / _MARGIN).clamp(0, 1) * (z > 0)
    places = places.clamp(-1, 1)
    shown = (z * sampled(depth_map.planes[:1], places, "nearest")[0] - 1).abs() < BEHIND
    return places, inside.where(shown, _HIDDEN * inside)
