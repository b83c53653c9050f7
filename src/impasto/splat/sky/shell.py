"""Where the shell is, and the Gaussians on it that learn the sky in the photos."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from impasto.core.camera import Array, Camera
from impasto.core.framing import golden_spiral
from impasto.core.gaussians import Gaussians
from impasto.core.world_frame import Vector
from impasto.splat.seeding.discs import discs, facing
from impasto.splat.sky.masks import SkyMask

SKY_DENSITY = 4  # Gaussians that learn the sky, for each of the backdrop's in the same angle
CAP_A_DIRECTION, FEWEST_DIRECTIONS = 30, 16


@dataclass(frozen=True)
class Shell:
    centre: Vector
    radius: float
    count: int  # of the backdrop's Gaussians, until they have been added

    @classmethod
    def around(
        cls, cameras: Sequence[Camera], depth: float, distance: float, count: int
    ) -> "Shell":
        eyes = np.array([camera.eye for camera in cameras])
        x, y, z = eyes.mean(axis=0).tolist()
        size = max(depth, float(np.linalg.norm(eyes - (x, y, z), axis=1).max()))
        return cls((x, y, z), distance * size, count)

    @property
    def foreground(self) -> float:
        """The depth within which nothing belongs to it, even at the edge of a wide picture."""
        return self.radius / 4

    def gaussians(
        self, offsets: Array, colours: Array, count: int, opacity: float, sh_degree: int
    ) -> Gaussians:
        """At `offsets` in radii, and wide enough that `count` of them close the sphere."""
        width = 0.75 * np.sqrt(4 * np.pi / count) * self.radius
        scales = np.tile([width, width, width / 20], (len(offsets), 1))
        quats = facing(offsets / np.linalg.norm(offsets, axis=1, keepdims=True))
        return discs(
            self.centre + self.radius * offsets, scales, quats, opacity, colours, sh_degree
        )


def fibonacci_sphere(count: int) -> Array:
    return golden_spiral(1 - (2 * np.arange(count) + 1) / count)


def sky_gaussians(shell: Shell, masks: Sequence[SkyMask], sh_degree: int) -> Gaussians:
    """One for each direction in which some photo has sky."""
    directions = fibonacci_sphere(count := SKY_DENSITY * shell.count)
    sums = np.zeros((count, 4))
    for camera, sky, colours in masks:
        pixels, _, inside = camera.pixels_of(shell.centre + shell.radius * directions)
        x, y = pixels[inside].astype(int).T
        sums[inside] += sky[y, x, None] * np.column_stack([colours[y, x], np.ones(len(x))])
    seen = sums[:, 3] > 0
    return shell.gaussians(directions[seen], sums[seen, :3] / sums[seen, 3:], count, 0.9, sh_degree)
