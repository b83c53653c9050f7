"""A field's own coordinates, in which its subject fills the box [−1, 1]³."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from impasto.core.camera import Array, Camera
from impasto.core.rays import BEGIN, DIRECTION, END, ORIGIN, PHASE, knees_of, warped
from impasto.core.trim import Box
from impasto.core.world_frame import Vector
from impasto.nerf.partition import Region

FARTHEST = 300.0
MIDDLE_PHASE = 0.5


@dataclass(frozen=True)
class Space:
    centre: Vector
    radius: float
    reach: Vector | None  # half the sides of a box around all that there is; None if unbounded
    shell: float  # see MarchingGrid
    near: float  # these three are in radii
    step: float
    depth: float = 0.0  # of the subject from a typical camera

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Space:
        x, y, z = map(float, fields["centre"])
        reach = None if fields["reach"] is None else tuple(map(float, fields["reach"]))
        names = "radius", "shell", "near", "step", "depth"
        radius, shell, near, step, depth = lengths = [float(fields[name]) for name in names]
        finite = np.isfinite([x, y, z, *lengths, *(reach or ())]).all()
        sound = finite and radius > 0 and min(lengths) >= 0 and step >= 1e-4
        if not sound or (reach is not None and len(reach) != 3):
            raise ValueError("its space is impossible")
        box = reach and (reach[0], reach[1], reach[2])
        return cls((x, y, z), radius, box, shell, near, step, depth)

    def from_scene(self, points: Array) -> Array:
        return np.subtract(points, self.centre) / self.radius

    def to_scene(self, points: Array) -> Array:
        return np.add(points * self.radius, self.centre)

    def region_of(self, box: Box) -> Region:
        """Of a box in the scene's coordinates."""
        return Region.of_box(self.from_scene(box.centre), box.axes, box.size / (2 * self.radius))

    def viewpoint(self, camera: Camera) -> Array:
        """[4, 3]: the eye, and the rows that turn a pixel's (x, y, 1) into its direction."""
        corner, along, down = camera.rays_through(np.array([[0.0, 0], [1, 0], [0, 1]]))
        return np.array([self.from_scene(camera.eye), along - corner, down - corner, corner])

    def rays(self, origins: Tensor, directions: Tensor, phases: Tensor) -> Tensor:
        """With their ends as plain distances, for regions to clip. See `marchable`."""
        rays = directions.new_empty(len(directions), END + 1)
        rays[:, ORIGIN] = origins
        torch.div(directions, directions.norm(dim=1, keepdim=True), out=rays[:, DIRECTION])
        rays[:, PHASE] = phases
        rays[:, BEGIN].fill_(self.near)
        rays[:, END].fill_(FARTHEST)
        return rays if self.reach is None else self._box.clipped(rays)

    @cached_property
    def _box(self) -> Region:
        return Region.of_box(np.zeros(3), np.eye(3), np.array(self.reach))


def marchable(rays: Tensor) -> Tensor:
    """With their ends in the warped distance that kernels take."""
    ends = warped(rays[:, BEGIN:], knees_of(rays)[:, None])
    return torch.cat([rays[:, :BEGIN], ends], dim=1)
