"""What a user has cut from a scene."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from impasto.core.camera import Array
from impasto.core.files.schema import Finite, convert, to_builtins

VOXELS = 64  # along each side of a cut that is made of them


@dataclass(frozen=True, eq=False)
class Box:
    centre: Array  # [3]
    axes: Array  # [3, 3], a unit vector in each row
    size: Array  # [3], along those

    def __post_init__(self) -> None:
        arrays = self.centre, self.axes, self.size
        shaped = [array.shape for array in arrays] == [(3,), (3, 3), (3,)]
        if not (shaped and all(np.isfinite(array).all() for array in arrays)):
            raise ValueError("a box needs a finite centre, three axes and a size")

    def contains(self, points: Tensor) -> Tensor:
        centre, axes, size = (
            torch.tensor(a).to(points) for a in (self.centre, self.axes, self.size)
        )
        return (((points - centre) @ axes.T).abs() <= size / 2).all(dim=1)


class Sphere(Box):
    """The ball inside a cube. It is never stored."""

    @classmethod
    def of(cls, centre: Array, radius: float) -> Sphere:
        return cls(centre, np.eye(3), np.full(3, 2.0 * radius))

    def contains(self, points: Tensor) -> Tensor:
        distances: Tensor = (points - torch.tensor(self.centre).to(points)).norm(dim=1)
        return distances <= float(self.size[0]) / 2


_Row = tuple[Finite, Finite, Finite, Finite]


@dataclass(frozen=True)
class Cut:
    """A shape to delete, or to keep alone. It names no rows, so it outlasts further training.

    `matrix` takes the scene to the shape's own space. There a box or a sphere reaches 1 from the
    origin, a polygon has its `points` on the plane z = 1, and voxels have theirs as lowest corners.
    """

    shape: Literal["box", "sphere", "polygon", "voxels"]
    matrix: tuple[_Row, _Row, _Row]
    points: tuple[tuple[Finite, ...], ...] = ()
    keep: bool = False

    def __post_init__(self) -> None:
        width, fewest = {"polygon": (2, 3), "voxels": (3, 1)}.get(self.shape, (0, 0))
        if len(self.points) < fewest or any(len(point) != width for point in self.points):
            raise ValueError(f"a cut has the wrong points for a {self.shape}")
        if self.shape == "voxels" and not 0 <= np.min(self.points) <= np.max(self.points) < VOXELS:
            raise ValueError(f"a cut's voxels must be from 0 to {VOXELS - 1}")

    @classmethod
    def of(cls, shape: Any, matrix: Array, points: ArrayLike = ()) -> Cut:
        return convert(
            {"shape": shape, "matrix": matrix.tolist(), "points": np.array(points).tolist()}, cls
        )

    @classmethod
    def of_box(cls, box: Box) -> Cut:
        rows = 2 * box.axes / box.size[:, None]
        return cls.of(
            "sphere" if isinstance(box, Sphere) else "box",
            np.column_stack([rows, -rows @ box.centre]),
        )

    def moved(self, linear: Array, shift: Array) -> Cut:
        """The same shape in a world where each point x has become linear · x + shift."""
        back = np.linalg.inv(np.vstack([np.column_stack([linear, shift]), [0, 0, 0, 1]]))
        return replace(Cut.of(self.shape, self.matrix @ back, self.points), keep=self.keep)

    def contains(self, points: Tensor) -> Tensor:
        matrix = torch.tensor(self.matrix).to(points)
        own = torch.addmm(matrix[:, 3], points, matrix[:, :3].T)
        if self.shape == "box":
            return own.abs().amax(dim=1) <= 1
        if self.shape == "sphere":
            return own.square().sum(dim=1) <= 1
        if self.shape == "voxels":
            grid = np.zeros((VOXELS + 2,) * 3, bool)  # with an empty layer for all that is outside
            grid[tuple(1 + np.array(self.points, int).T)] = True
            cells = (own.nan_to_num(-1) + 1).clamp(0, VOXELS + 1).long()
            return torch.from_numpy(grid).to(points.device)[cells.unbind(1)]
        # A point is inside if a line from it to the right crosses an odd number of edges.
        x, y, inside = (
            own[:, 0] / own[:, 2],
            own[:, 1] / own[:, 2],
            torch.zeros_like(own[:, 0]).bool(),
        )
        for (x0, y0), (x1, y1) in pairwise([self.points[-1], *self.points]):
            if y0 != y1:
                inside ^= ((y < y0) != (y < y1)) & (x < x0 + (y - y0) * ((x1 - x0) / (y1 - y0)))
        return inside & (own[:, 2] > 0)


@dataclass(frozen=True)
class Trim:
    crop: Box | None = None  # only what is inside stays
    floaters: int = 0  # clusters of up to this many parts, which touch nothing else, go
    cuts: tuple[Cut, ...] = ()  # which a run stores among its edits

    def __bool__(self) -> bool:
        return self.crop is not None or self.floaters > 0 or bool(self.cuts)

    def to_json(self) -> dict[str, Any]:
        return {"crop": to_builtins(self.crop), "floaters": self.floaters}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Trim:
        # Both keys are required, so that a misspelt one does not undo the trim unnoticed.
        return convert({name: fields[name] for name in ("crop", "floaters")}, cls)
