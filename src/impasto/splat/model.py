"""The parameters that are learned: Gaussians at a time, the backward of that, and constraints."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, NamedTuple

from torch import Tensor

from impasto.core.arrays.splats import RasterSettings
from impasto.core.camera import Array, Camera
from impasto.core.gaussians import AnyGaussians, Gaussians, Learned
from impasto.core.protocols import Scene, ViewSource
from impasto.splat.config import SplatConfig
from impasto.splat.optimizer import Adam
from impasto.splat.render.renderer import Renderer
from impasto.splat.scene import SplatScene
from impasto.splat.size_limits import set_size_limits
from impasto.splat.sky.shell import Shell
from impasto.splat.table import GaussianTable


@dataclass(frozen=True)
class InitialStats:
    """What was measured when the run began, and holds to its end."""

    count: int
    depth: float  # of a typical point from a camera that sees it
    antialiased: bool
    trained: bool  # whether the Gaussians came from --init
    shell: Shell | None = None  # for the sky and the backdrop


class Snapshot(NamedTuple):
    """A model at one time."""

    gaussians: AnyGaussians
    candidates: Tensor | None = None  # the rows that may show, if not all
    velocities: Tensor | None = None


class SplatGradients(NamedTuple):
    """One view, differentiated as far back as its splats."""

    photo: int
    snapshot: Snapshot
    raster: RasterSettings
    rows: Tensor
    d_splats: Tensor
    visible: int  # rows, on all ranks
    d_planes: Tensor | None = None  # if a loss needed normals
    has_absgrad: bool = False


@dataclass(eq=False)
class Model(ABC, Generic[Learned]):
    table: GaussianTable[Learned]
    initial: InitialStats
    config: SplatConfig
    renderer: Renderer
    up: Array

    # Whether new rows need `update_constraints` at once, as they inherit none that suit them.
    updates_after_refining: ClassVar[bool] = False

    @abstractmethod
    def at(self, gaussians: Learned, time: float) -> Snapshot: ...

    @abstractmethod
    def backward(self, view: SplatGradients, *, pose: bool) -> tuple[Learned, Tensor | None]:
        """The gradients of the view's rows of the table, and of its pose on request."""

    @abstractmethod
    def scene(self) -> Scene: ...

    def setup(self, views: ViewSource) -> None:
        """Called with the training photos before the first step, and again when a run resumes."""

    def values(self) -> dict[str, Any]:
        """What a checkpoint must hold beside the table."""
        return {}

    def update_constraints(self, cameras: Sequence[Camera]) -> None:
        """Compute again whatever depends on a Gaussian's surroundings."""
        if (limits := self.config.size_limits) is not None:
            scale = self.renderer.near, self.initial.depth
            set_size_limits(self.table, cameras, limits, *scale, shrink=not self.initial.trained)

    @contextmanager
    def constraining(
        self, rows: Tensor, optimizer: Adam[Learned], progress: float
    ) -> Iterator[None]:
        """Wraps a step of the optimizer."""
        yield

    @abstractmethod
    def append(self, gaussians: Gaussians) -> None:
        """Add some, from the host, that hold still."""

    def always_faint(self, rows: Tensor, opacity: float) -> Tensor:
        """Of rows whose splats were below that opacity at one time."""
        return rows


class StillModel(Model[Gaussians]):
    def at(self, gaussians: Gaussians, time: float) -> Snapshot:
        return Snapshot(gaussians)

    def backward(self, view: SplatGradients, *, pose: bool) -> tuple[Gaussians, Tensor | None]:
        gaussians = Gaussians._make(view.snapshot.gaussians)
        kernels, seen = self.renderer.kernels, (gaussians, view.raster, view.rows)
        gradients, d_pose = kernels.project_backward(*seen, view.d_splats, pose=pose)
        if view.d_planes is not None:
            kernels.project_planes_backward_add(*seen, view.d_planes, gradients)
        return gradients, d_pose

    def append(self, gaussians: Gaussians) -> None:
        self.table.append(gaussians)

    def scene(self) -> SplatScene:
        renderer = self.renderer
        settings = renderer.kernels, renderer.near, self.up, renderer.antialiased
        # Gaussians from --init may have brought a shell with them.
        sky = None if self.initial.trained and renderer.group.size == 1 else renderer.sky
        return SplatScene(self.table.gaussians, *settings, group=renderer.group, sky=sky)
