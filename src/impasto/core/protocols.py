"""What the layers know of each other: a Scene, a ViewSource and a Method."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeGuard, runtime_checkable

from torch import Tensor

from impasto.core.camera import Array, Camera
from impasto.core.gaussians import Gaussians
from impasto.core.trim import Trim
from impasto.core.view import Colour, SeedPoints, View

KEEP = "keep"  # the name of the control, if a scene has it, for the fraction of itself to use
SH_DEGREE = "sh_degree"  # the control for the highest degree of SH to draw
TIME = "time"  # among the controls given to `Scene.gaussians`, the moment to take of one that moves
# The layer [3, H, W] of a scene that moves: distance over its whole time range, in camera axes.
VELOCITY = "velocity"
# The layers [H, W] of a scene that has been asked for something: from 0 to 1, and bool.
RELEVANCY, MASK = "relevancy", "mask"
# The layers of a surface. NORMAL [3, H, W] has unit normals in camera axes, or zeros.
# PLANE_DEPTH [H, W] is where each ray meets the blend of the Gaussians' planes, and MEDIAN_DEPTH
# where it meets that of the one which takes its light below a half. Both are 0 where there is none.
NORMAL, PLANE_DEPTH, MEDIAN_DEPTH = "normal", "plane_depth", "median_depth"


@dataclass(frozen=True)
class Control:
    """A number that a scene lets its viewer choose."""

    name: str
    label: str
    low: float
    high: float
    step: float
    default: float


@dataclass(frozen=True)
class RenderOptions:
    background: Colour = (0.0, 0.0, 0.0)
    controls: Mapping[str, float] = field(default_factory=dict)  # by Control.name
    layers: tuple[str, ...] = ()  # that are wanted, if the scene has them


@dataclass(frozen=True)
class Render:
    colour: Tensor  # [3, H, W], not clipped to 1
    alpha: Tensor  # [H, W]
    depth: Tensor  # [H, W] mean depth along the axis, harmonic under a sky; 0 where alpha is 0
    layers: Mapping[str, Tensor] = field(default_factory=dict)


class Scene(Protocol):
    @property
    def up(self) -> Array:
        """A unit vector [3]."""

    @property
    def time_range(self) -> tuple[float, float]: ...

    def bounds(self) -> Array:
        """The lowest and highest corners [2, 3] of a box around all but stray content."""

    def controls(self) -> Sequence[Control]: ...

    def render(self, camera: Camera, options: RenderOptions) -> Render: ...

    def gaussians(self, controls: Mapping[str, float] | None = None) -> Gaussians | None:
        """The scene as plain Gaussians, if it has such a form."""

    def trimmed(self, trim: Trim) -> "Scene": ...


class ViewSource(Protocol):
    @property
    def cameras(self) -> Sequence[Camera]: ...

    def view(self, index: int, downscale: float = 1.0) -> View:
        """The image of `cameras[index].downscaled(downscale)`."""

    def seed_points(self) -> SeedPoints | None: ...


@dataclass(frozen=True, eq=False)
class WrappedViews:
    """A base for sources that change only the images of another, or how they are loaded."""

    views: ViewSource

    @property
    def cameras(self) -> Sequence[Camera]:
        return self.views.cameras

    def seed_points(self) -> SeedPoints | None:
        return self.views.seed_points()


def view_within(views: ViewSource, index: int, side: int) -> View:
    """Shrunk, never enlarged, to that many pixels on its longer side."""
    camera = views.cameras[index]
    return views.view(index, max(1.0, max(camera.width, camera.height) / side))


def render_and_target(scene: Scene, view: View) -> tuple[Render, Tensor, Tensor]:
    """Over grey: the render, its colours within [0, 1], and what those should have been."""
    grey = 0.5, 0.5, 0.5
    render = scene.render(view.camera, RenderOptions(grey))
    image = render.colour.clamp(0, 1)
    # A field's photos stay on the host, and so do those that are checked before a run.
    return render, image, view.target_for(image.to(view.pixels.device), grey).to(image.device)


ViewRequest = tuple[int, float]  # the arguments of `ViewSource.view`


class Prefetching(ViewSource, Protocol):
    """A source whose views take time to come: from the disk, or to a GPU."""

    def prefetch(self, requests: Sequence[ViewRequest]) -> None:
        """These are likely to be asked for next, in this order."""

    def give_up_memory(self) -> None:
        """Let go of the views that it holds, and keep no more on a GPU."""


def is_prefetching(views: ViewSource) -> TypeGuard[Prefetching]:
    return hasattr(views, "prefetch")  # `isinstance` of a protocol is too slow for each step


@dataclass(frozen=True)
class State:
    """Everything that a method needs to carry on, as plain data."""

    tensors: dict[str, Tensor]
    values: dict[str, Any]  # anything that JSON can hold


class Method(Protocol):
    def step(self, views: ViewSource, progress: float, deadline: float | None) -> dict[str, float]:
        """Take one step, and return figures for the log, "loss" among them.

        `progress` lies in [0, 1). A method with long steps cuts one short at `deadline`, which is
        a reading of `time.monotonic`. One that runs out of a GPU's memory must leave a state that
        can be saved, and raises `RepeatStepError` if the step is worth another try.
        """

    def scene(self) -> Scene: ...

    def state(self) -> State: ...


@runtime_checkable
class Finishing(Protocol):
    """A method with work to do between its last step and its last checkpoint."""

    def finish(self, views: ViewSource) -> None: ...


@runtime_checkable
class Reporting(Protocol):
    """A method that may have something to tell its user once the run has finished."""

    def notices(self) -> list[str]: ...
